#include "train/export.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "comm/single.h"
#include "model/peft.h"
#include "store/weight_files.h"
#include "train/generate/prompting.h"
#include "train/ranks.h"

namespace trireme {
namespace {

std::string config_that_stops_at(const std::string& text, const fs::path& path, std::span<const int32_t> ends) {
  const Json source = Json::parse(without_byte_order_mark(text, path), path.string(), "correct the file");
  nlohmann::json config = source.raw();
  std::vector<int32_t> ids = read_eos_ids(source);
  for (const int32_t end : ends) {
    if (std::ranges::count(ids, end) > 0) continue;
    log::info("the exported {} will list {}, which ends the samples, in eos_token_id", path.filename().string(), end);
    ids.insert(ids.begin(), end);
    config["eos_token_id"] = ids.size() == 1 ? nlohmann::json(end) : nlohmann::json(ids);
  }
  return config.dump(2) + "\n";
}

std::string config_with_dtype(const std::string& text, DType dtype) {
  nlohmann::json config = nlohmann::json::parse(text);
  // Transformers 4 reads the first, and 5 the second.
  config["torch_dtype"] = config["dtype"] =
      dtype == DType::kBF16 ? "bfloat16" : (dtype == DType::kF16 ? "float16" : "float32");
  return config.dump(2) + "\n";
}

// One pass over the weights. Every rank reads, since reading may be collective, and goes on after a failure to write.
class Export {
 public:
  Export(const Architecture& architecture, const ParameterTable& table, const ModelFiles& files, const ReadRows& read,
         const fs::path& folder, bool writes)
      : architecture_(architecture),
        table_(table),
        files_(files),
        as_adapter_(!files.adapter_base.empty()),
        read_(as_adapter_ ? read : merging_adapters(table, architecture.lora, read)),
        tensors_(file_tensors(table)),
        folder_(folder),
        draft_(folder.string() + ".draft"),
        writes_(writes) {
    std::erase_if(tensors_,
                  [&](const FileTensor& tensor) { return as_adapter_ ? !tensor[0]->trains : tensor[0]->is_adapter(); });
  }

  // Returns the name of a tensor that fp16 could not hold, if there was one.
  std::string write_weights(DType dtype) {
    std::optional<WeightFilesWriter> model;
    std::optional<SafetensorsWriter> adapter;
    const std::vector<TensorSpec> specs = specs_in(dtype);
    write([&] {
      fs::remove_all(draft_);
      fs::create_directories(draft_);
      if (as_adapter_) adapter.emplace(draft_ / kAdapterWeightsFile, specs);
      if (!as_adapter_) model.emplace(draft_, specs);
    });
    std::vector<std::byte> stored;
    std::string too_large;
    for (size_t i = 0; i < specs.size(); ++i) {
      const TensorSpec& spec = specs[i];
      stream_tensor(tensors_[i], read_, [&](std::span<const float> values) {
        write([&] {
          const auto overflows = [](float value) { return std::fabs(value) > Float16::kLargest; };
          if (spec.dtype == DType::kF16 && std::ranges::any_of(values, overflows)) too_large = spec.name;
          stored.resize(values.size() * size_of(spec.dtype));
          convert_on_host(stored.data(), spec.dtype, values.data(), DType::kF32, std::ssize(values));
          as_adapter_ ? adapter->append(stored) : model->append(stored);
        });
      });
    }
    write([&] { as_adapter_ ? adapter->finish() : model->finish(); });
    return too_large;
  }

  void finish(DType dtype) {
    write([&] {
      write_file_atomically(draft_ / (as_adapter_ ? kAdaptedConfigFile : "config.json"),
                            config_with_dtype(files_.config, dtype));
      if (as_adapter_)
        write_file_atomically(draft_ / kAdapterConfigFile, adapter_config(architecture_, table_, files_.adapter_base));
      for (const ModelFiles::Entry& entry : files_.others) write_file_atomically(draft_ / entry.name, entry.contents);
      // An earlier model goes only once the new one is in its place.
      const fs::path earlier = folder_.string() + ".earlier";
      if (fs::exists(folder_)) {
        fs::remove_all(earlier);
        fs::rename(folder_, earlier);
      }
      fs::rename(draft_, folder_);
      sync_folder(folder_.parent_path());
      fs::remove_all(earlier);
    });
    std::error_code ignored;
    if (failure_) fs::remove_all(draft_, ignored);
  }

  const std::optional<Error>& failure() const { return failure_; }

 private:
  // Adapters are small, and PEFT keeps them in fp32.
  std::vector<TensorSpec> specs_in(DType dtype) const {
    std::vector<TensorSpec> specs;
    for (const FileTensor& tensor : tensors_) {
      const Parameter& parameter = *tensor[0];
      specs.push_back({as_adapter_ ? name_in_adapter(parameter, table_) : parameter.stored.name,
                       parameter.is_adapter() ? DType::kF32 : dtype, parameter.stored_shape()});
    }
    return specs;
  }

  void write(const std::function<void()>& action) {
    try {
      if (writes_ && !failure_) action();
    } catch (const std::exception& exception) {
      failure_ = as_error(exception);
    }
  }

  const Architecture& architecture_;
  const ParameterTable& table_;
  const ModelFiles& files_;
  bool as_adapter_;
  ReadRows read_;
  std::vector<FileTensor> tensors_;
  fs::path folder_;
  fs::path draft_;
  bool writes_;
  std::optional<Error> failure_;
};

void export_on(Collectives& world, const Architecture& architecture, const ParameterTable& table, const ReadRows& read,
               const ModelFiles& files, DType dtype, const fs::path& folder) {
  Export draft(architecture, table, files, read, folder, world.rank() == 0);
  if (const std::string too_large = world.exchange(draft.write_weights(dtype)).front(); !too_large.empty()) {
    log::warning("{} is too large for fp16, so the model is written in bf16", too_large);
    dtype = DType::kBF16;
    draft.write_weights(dtype);
  }
  draft.finish(dtype);
  const std::optional<Error>& failure = draft.failure();
  const std::string problem = world.exchange(failure ? failure->what() : "").front();
  if (problem.empty()) return;
  const std::string remedy = world.exchange(failure ? failure->remedy() : "").front();
  throw SharedError(RunError("", problem, remedy), 0);
}

}  // namespace

ModelFiles::ModelFiles(Inputs& inputs) {
  const bool generates = inputs.tokenizer_if_used() != nullptr && !inputs.architecture().masked_lm;
  std::vector<int32_t> ends = turn_end_ids(inputs);
  if (generates && inputs.tokenizer().eos()) ends.insert(ends.begin(), *inputs.tokenizer().eos());
  config = config_that_stops_at(inputs.config().text, inputs.config_file(), ends);
  adapter_base = inputs.config().adapter_base;
  if (const auto path = inputs.generation_config_file())
    others.push_back({"generation_config.json", config_that_stops_at(read_file(*path), *path, ends)});
  const std::vector<int32_t>& own_eos = inputs.config().eos_ids;
  const auto model_eos = own_eos.empty() ? std::nullopt : std::optional(own_eos.front());
  std::vector<TokenizerSource::Entry> tokenizer_files = inputs.tokenizer_source().files_to_export(model_eos);
  add_chat_files(inputs, tokenizer_files);
  for (TokenizerSource::Entry& file : tokenizer_files)
    others.push_back({std::move(file.name), std::move(file.contents)});
}

void export_model(Step& step, const WeightSource& first_weights, const ModelFiles& files, DType dtype,
                  const fs::path& folder) {
  Collectives& world = step.placement().mesh().world();
  const auto read = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
    if (parameter.trains) return step.collect_rows(parameter, first / parameter.cols, values);
    if (world.rank() == 0) first_weights.read(parameter, first, values);
  };
  export_on(world, step.settings().architecture, step.placement().table(), read, files, dtype, fs::absolute(folder));
}

void export_model(const Architecture& architecture, const WeightSource& weights, const ModelFiles& files, DType dtype,
                  const fs::path& folder) {
  fs::path place = fs::weakly_canonical(fs::absolute(folder));
  if (!place.has_filename()) place = place.parent_path();
  if (fs::exists(place) && (!fs::is_directory(place) || !fs::is_empty(place))) {
    throw InputError(folder.string(), "it exists, and is not an empty folder", "name a new folder, or remove this one");
  }
  make_folder(place.parent_path());
  const auto read = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
    weights.read(parameter, first, values);
  };
  SingleRank alone;
  export_on(alone, architecture, ParameterTable(architecture, 1), read, files, dtype, place);
}

}  // namespace trireme
