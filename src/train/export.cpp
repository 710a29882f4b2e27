#include "train/export.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "comm/single.h"
#include "store/weight_files.h"
#include "train/ranks.h"

namespace trireme {
namespace {

std::string config_that_stops_at(const fs::path& path, std::optional<int32_t> eos) {
  const Json source = Json::read(path, "correct the file");
  nlohmann::json config = source.raw();
  if (std::vector<int32_t> ids = read_eos_ids(source); eos && std::ranges::count(ids, *eos) == 0) {
    log::info("the exported {} will list the tokenizer's EOS, {}, in eos_token_id", path.filename().string(), *eos);
    ids.insert(ids.begin(), *eos);
    config["eos_token_id"] = ids.size() == 1 ? nlohmann::json(*eos) : nlohmann::json(ids);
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

// Gives a parameter's elements from `first` on. Only whole rows are asked for.
using ReadRows = std::function<void(const Parameter& parameter, int64_t first, std::span<float> values)>;

// One pass over the weights. Every rank reads, since reading may be collective, and goes on after a failure to write.
class Export {
 public:
  Export(const ParameterTable& table, ReadRows read, const fs::path& folder, bool writes)
      : table_(table), read_(std::move(read)), folder_(folder), draft_(folder.string() + ".draft"), writes_(writes) {}

  // Returns the name of a tensor that fp16 could not hold, if there was one.
  std::string write_weights(DType dtype) {
    std::vector<TensorSpec> specs;
    for (const Unit& unit : table_.units()) {
      for (const Parameter& parameter : unit.parameters) specs.push_back({parameter.name, dtype, parameter.shape()});
    }
    std::optional<WeightFilesWriter> writer;
    write([&] {
      fs::remove_all(draft_);
      fs::create_directories(draft_);
      writer.emplace(draft_, specs);
    });
    std::vector<float> values;
    std::vector<std::byte> stored;
    std::string too_large;
    for (const Unit& unit : table_.units()) {
      for (const Parameter& parameter : unit.parameters) {
        const int64_t most = std::max<int64_t>(1, (1 << 18) / parameter.cols) * parameter.cols;
        for (int64_t first = 0; first < parameter.size(); first += most) {
          values.resize(std::min(most, parameter.size() - first));
          read_(parameter, first, values);
          write([&] {
            const auto overflows = [](float value) { return std::fabs(value) > Float16::kLargest; };
            if (dtype == DType::kF16 && std::ranges::any_of(values, overflows)) too_large = parameter.name;
            stored.resize(values.size() * size_of(dtype));
            convert_on_host(stored.data(), dtype, values.data(), DType::kF32, std::ssize(values));
            writer->append(stored);
          });
        }
      }
    }
    write([&] { writer->finish(); });
    return too_large;
  }

  void finish(const ModelFiles& files, DType dtype) {
    write([&] {
      write_file_atomically(draft_ / "config.json", config_with_dtype(files.config, dtype));
      for (const ModelFiles::Entry& entry : files.others) write_file_atomically(draft_ / entry.name, entry.contents);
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
  void write(const std::function<void()>& action) {
    try {
      if (writes_ && !failure_) action();
    } catch (const std::exception& exception) {
      failure_ = as_error(exception);
    }
  }

  const ParameterTable& table_;
  ReadRows read_;
  fs::path folder_;
  fs::path draft_;
  bool writes_;
  std::optional<Error> failure_;
};

void export_on(Collectives& world, const ParameterTable& table, const ReadRows& read, const ModelFiles& files,
               DType dtype, const fs::path& folder) {
  Export draft(table, read, folder, world.rank() == 0);
  if (const std::string too_large = world.exchange(draft.write_weights(dtype)).front(); !too_large.empty()) {
    log::warning("{} is too large for fp16, so the model is written in bf16", too_large);
    dtype = DType::kBF16;
    draft.write_weights(dtype);
  }
  draft.finish(files, dtype);
  const std::optional<Error>& failure = draft.failure();
  const std::string problem = world.exchange(failure ? failure->what() : "").front();
  if (problem.empty()) return;
  const std::string remedy = world.exchange(failure ? failure->remedy() : "").front();
  throw SharedError(RunError("", problem, remedy), 0);
}

}  // namespace

ModelFiles::ModelFiles(Inputs& inputs) {
  const std::optional<int32_t> eos = inputs.tokenizer_if_used() != nullptr ? inputs.tokenizer().eos() : std::nullopt;
  config = config_that_stops_at(inputs.config_file(), eos);
  if (const auto path = inputs.generation_config_file())
    others.push_back({"generation_config.json", config_that_stops_at(*path, eos)});
  const fs::path tokenizer = inputs.tokenizer_folder();
  for (const std::string& name : tokenizer_file_names()) {
    if (fs::exists(tokenizer / name)) others.push_back({name, read_file(tokenizer / name)});
  }
}

void export_model(Step& step, const ModelFiles& files, DType dtype, const fs::path& folder) {
  const auto read = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
    step.collect_rows(parameter, first / parameter.cols, values);
  };
  export_on(step.placement().mesh().world(), step.placement().table(), read, files, dtype, fs::absolute(folder));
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
  export_on(alone, ParameterTable(architecture, 1), read, files, dtype, place);
}

}  // namespace trireme
