#include "export/export.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/stochastic_rounding.h"
#include "comm/single.h"
#include "export/export_draft.h"
#include "model/expert_files.h"
#include "model/peft.h"
#include "model/wrapper.h"
#include "store/weight_files.h"
#include "supervise/ending.h"

namespace trireme {
namespace {

// Experts get a tensor each if their family has such files, unless a wrapper's source has them stacked.
std::vector<NamedTensor> model_tensors(const Architecture& architecture, const ParameterTable& table,
                                       const WrapperFiles* wrapper) {
  std::vector<NamedTensor> tensors;
  for (const FileTensor& parts : file_tensors(table)) {
    const Parameter& parameter = *parts[0];
    if (parameter.is_adapter()) continue;
    const std::vector<std::string> by_expert = names_by_expert(parameter, architecture.names.experts);
    if (by_expert.empty() || (wrapper != nullptr && wrapper->names.contains(parameter.stored.name))) {
      tensors.push_back({name_in_expert_files(parameter.stored.name, architecture.names.experts), parts});
      continue;
    }
    const int64_t rows = parameter.rows / std::ssize(by_expert);
    for (int64_t i = 0; i < std::ssize(by_expert); ++i) tensors.push_back({by_expert[i], parts, i * rows, rows});
  }
  return tensors;
}

// Goes through the weights. Every rank reads, since reading may be collective, and goes on after a failure to write.
class Export {
 public:
  Export(const Architecture& architecture, const ParameterTable& table, const ModelFiles& files, const ReadRows& read,
         const ExportOptions& options, bool writes)
      : architecture_(architecture),
        table_(table),
        files_(files),
        options_(options),
        read_(merging_adapters(table, architecture.lora, read)),
        wrapper_(files.wrapper_source && !options.as_adapter ? files.wrapper_source->wrapper() : nullptr),
        tensors_(options.as_adapter ? adapter_tensors(architecture, table)
                                    : model_tensors(architecture, table, wrapper_)),
        extra_(options.as_adapter ? std::span<const ExtraTensor>() : files.extra_tensors),
        writes_(writes) {
    if (options.as_adapter) return;
    if (architecture.head.bias && architecture.logit_bias_module() != architecture.names.head_bias)
      repeat_logits_bias();
    if (wrapper_ == nullptr) return;
    for (NamedTensor& tensor : tensors_) tensor.name = wrapper_->name_in_files(tensor.name);
  }

  // Returns the name of a tensor that fp16 could not hold, if there was one.
  std::string write_weights(DType dtype) {
    const std::vector<TensorSpec> specs = specs_in(dtype);
    write([&] {
      model_.reset();
      adapter_.reset();
      draft_.emplace(options_.folder);
      if (options_.as_adapter) adapter_.emplace(draft_->path() / kAdapterWeightsFile, specs);
      if (!options_.as_adapter) model_.emplace(draft_->path(), specs);
    });
    too_large_.clear();
    auto spec = specs.begin();
    for (const NamedTensor& tensor : tensors_) {
      const auto read_rounded = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
        read_(parameter, first, values);
        if (writes_) round_stochastically(values, spec->dtype, rounding_draws(options_.seed, parameter), first);
      };
      tensor.stream(read_rounded, [&](std::span<const float> values) { append(*spec, values); });
      ++spec;
    }
    for (const ExtraTensor& tensor : extra_) append(*spec++, tensor.values);
    for (const StoredTensor* tensor : towers()) write([&] { copy(*tensor); });
    write([&] { adapter_ ? adapter_->finish() : model_->finish(); });
    return too_large_;
  }

  void check_weights() {
    if (options_.check_weights && !options_.as_adapter) write(options_.check_weights);
  }

  void finish(DType dtype) {
    write([&] {
      write_small_files(dtype);
      draft_->publish(options_.inventory);
    });
    model_.reset();
    adapter_.reset();
    draft_.reset();
  }

  const std::optional<Error>& failure() const { return failure_; }

 private:
  // Transformers has an untied masked LM's last bias under two names, and its versions differ in which they read.
  void repeat_logits_bias() {
    const auto is_it = [](const NamedTensor& tensor) { return tensor.parts[0]->site == Site::kLogitBias; };
    second_bias_ = *std::ranges::find_if(tensors_, is_it)->parts[0];
    second_bias_.is_new = true;  // so BaseHasher does not count it twice
    tensors_.push_back({architecture_.names.head_bias + ".bias", {&second_bias_}});
  }

  // Adapters are small, and PEFT keeps them in fp32.
  std::vector<TensorSpec> specs_in(DType dtype) const {
    std::vector<TensorSpec> specs;
    for (const NamedTensor& tensor : tensors_)
      specs.push_back({tensor.name, tensor.parts[0]->is_adapter() || tensor.parts[0]->is_fp32 ? DType::kF32 : dtype,
                       tensor.shape()});
    for (const ExtraTensor& tensor : extra_) specs.push_back({tensor.name, dtype, tensor.shape});
    for (const StoredTensor* tensor : towers()) specs.push_back({tensor->name, *tensor->dtype, tensor->shape});
    return specs;
  }

  std::span<const StoredTensor* const> towers() const {
    return wrapper_ != nullptr ? wrapper_->others : std::span<const StoredTensor* const>();
  }

  void copy(const StoredTensor& tensor) {
    constexpr int64_t kChunk = 1 << 20;
    for (int64_t first = 0; first < tensor.elements; first += kChunk) {
      const int64_t count = std::min(kChunk, tensor.elements - first);
      stored_.resize(count * size_of(*tensor.dtype));
      wrapper_->files.read(tensor, first, count, stored_.data());
      model_->append(stored_);
    }
  }

  void append(const TensorSpec& spec, std::span<const float> values) {
    write([&] {
      const auto overflows = [](float value) { return std::fabs(value) > Float16::kLargest; };
      if (spec.dtype == DType::kF16 && std::ranges::any_of(values, overflows)) too_large_ = spec.name;
      stored_.resize(values.size() * size_of(spec.dtype));
      convert_on_host(stored_.data(), spec.dtype, values.data(), DType::kF32, std::ssize(values));
      adapter_ ? adapter_->append(stored_) : model_->append(stored_);
    });
  }

  void write_small_files(DType dtype) const {
    const auto put = [&](const std::string& name, std::string_view contents) {
      fs::create_directories((draft_->path() / name).parent_path());
      write_file_atomically(draft_->path() / name, contents);
    };
    put(options_.as_adapter ? kAdaptedConfigFile : "config.json",
        exported_config(files_.config, dtype, architecture_.classifier.has_value(), options_.as_adapter));
    for (const ModelFiles::Entry& entry : files_.others) put(entry.name, entry.contents);
    if (!options_.as_adapter) return;
    put(kAdapterConfigFile, adapter_config(architecture_, table_, files_.adapter_base));
    if (!files_.base_hashes.empty()) put(kBaseHashesFile, base_hashes_text(files_.base_hashes));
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
  const ExportOptions& options_;
  ReadRows read_;
  const WrapperFiles* wrapper_;
  std::vector<NamedTensor> tensors_;
  Parameter second_bias_{};
  std::span<const ExtraTensor> extra_;
  bool writes_;

  std::optional<ExportDraft> draft_;
  std::optional<WeightFilesWriter> model_;
  std::optional<SafetensorsWriter> adapter_;
  std::vector<std::byte> stored_;
  std::string too_large_;
  std::optional<Error> failure_;
};

void export_on(Collectives& world, const Architecture& architecture, const ParameterTable& table, const ReadRows& read,
               const ModelFiles& files, const ExportOptions& options) {
  Export draft(architecture, table, files, read, options, world.rank() == 0);
  DType dtype = options.dtype;
  const std::string too_large = world.exchange(draft.write_weights(dtype)).front();
  draft.check_weights();
  if (!too_large.empty()) {
    log::warning("{} is too large for fp16, so the model is written in bf16", too_large);
    dtype = DType::kBF16;
    draft.write_weights(dtype);
  }
  draft.finish(dtype);
  const std::optional<Error>& failure = draft.failure();
  const std::string ending = world.exchange(failure ? json_text(ending_of(*failure, 0).json()) : "").front();
  if (!ending.empty()) throw SharedError(Ending::from(Json::parse(ending, "rank 0's ending", "report this")));
}

}  // namespace

void export_model(Step& step, const WeightSource& first_weights, const ModelFiles& files,
                  const ExportOptions& options) {
  Collectives& world = step.placement().mesh().world();
  const auto read = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
    if (parameter.trains) return step.collect_rows(parameter, first / parameter.cols, values);
    if (world.rank() == 0) first_weights.read(parameter, first, values);
  };
  export_on(world, step.settings().architecture, step.placement().table(), read, files, options);
}

void export_model(const Architecture& architecture, const WeightSource& weights, const ModelFiles& files,
                  const ExportOptions& options) {
  const auto read = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
    weights.read(parameter, first, values);
  };
  SingleRank alone;
  export_on(alone, architecture, ParameterTable(architecture, 1), read, files, options);
}

}  // namespace trireme
