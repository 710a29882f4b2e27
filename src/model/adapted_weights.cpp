#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/wording.h"
#include "model/families/fields.h"
#include "model/peft.h"
#include "model/tensor_match.h"

namespace trireme {
namespace {

Lora read_lora(const fs::path& path) {
  const Json config = Json::read(path, "use a plain LoRA adapter, or merge this one with PEFT's merge_and_unload");
  if (config["peft_type"].string() != "LORA") config["peft_type"].fail(config["peft_type"].shown() + " is not LORA");
  for (const char* key : {"use_dora", "use_qalora", "lora_bias", "rank_pattern", "alpha_pattern", "layer_replication",
                          "alora_invocation_tokens", "trainable_token_indices"}) {
    const Json value = config[key];
    if (value && value.raw() != false && !value.raw().empty()) value.fail(value.shown() + " is not supported");
  }
  // These change the base model's weights as the adapter is made.
  if (const Json start = config["init_lora_weights"];
      start.is_string() && start.string() != "gaussian" && start.string() != "eva" && start.string() != "orthogonal") {
    start.fail(start.shown() + " is not supported");
  }
  return {.rank = read_size(config["r"], 8),
          .alpha = read_scale(config["lora_alpha"], 8),
          .rank_stabilised = config["use_rslora"].boolean_or(false)};
}

// "base_model.model.X.base_layer.weight" is the model's "X.weight".
std::string name_in_model(std::string name) {
  for (const std::string_view wrapping : {"base_model.model.", "base_layer."}) {
    if (const size_t at = name.find(wrapping); at != std::string::npos) name.erase(at, wrapping.size());
  }
  return name;
}

class AdaptedWeights final : public WeightSource {
 public:
  AdaptedWeights(const Architecture& architecture, std::unique_ptr<WeightSource> base, const fs::path& folder)
      : base_(std::move(base)),
        lora_(read_lora(folder / kAdapterConfigFile)),
        merges_(!architecture.lora),
        file_(folder / kAdapterWeightsFile),
        reader_([this](const StoredTensor& tensor, int64_t first, int64_t count, void* to) {
          file_.read(tensor, first, count, to);
        }) {
    for (const StoredTensor& tensor : file_.tensors()) by_name_[name_in_model(tensor.name)] = &tensor;
    if (architecture.tied_head)
      forget_tied_copy(architecture.names.embedding + ".weight", architecture.names.head + ".weight");
    if (architecture.tied_head && architecture.masked_lm)
      forget_tied_copy(architecture.names.head_bias + ".bias", architecture.names.head + ".bias");
    check_tensors(architecture);
    if (!merges_) check_that_it_can_go_on(architecture);
  }

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    // A table may have grown again since the adapter was saved.
    const StoredTensor* own = find(parameter.stored.name);
    const int64_t held = own == nullptr ? 0 : std::clamp<int64_t>(own->elements - first, 0, std::ssize(values));
    if (held > 0) reader_.read(*own, parameter, first, values.first(held));
    if (held < std::ssize(values)) base_->read(parameter, first + held, values.subspan(held));

    const StoredTensor* in = find(parameter.module + ending_of(Kind::kAdapterIn));
    if (!merges_ || parameter.kind != Kind::kWeight || in == nullptr) return;
    const int64_t first_row = first / parameter.cols;
    std::vector<float> b((divide_up(first + std::ssize(values), parameter.cols) - first_row) * lora_.rank);
    reader_.read(*find(parameter.module + ending_of(Kind::kAdapterOut)),
                 (parameter.stored.first_row + first_row) * lora_.rank, b);
    add_low_rank(values, first, *reader_.whole(*in), b, lora_.rank, lora_.scale());
  }

  DType dtype() const override { return base_->dtype(); }

  uint64_t fingerprint() const override {
    uint64_t hash = base_->fingerprint();
    for (const auto& [name, tensor] : by_name_) hash = reader_.hash_start(*tensor, hash);
    return hash;
  }

 private:
  const StoredTensor* find(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  // PEFT saves a tied tensor under both of its names. If it trained them apart, the second stays, as unexpected.
  void forget_tied_copy(const std::string& name, const std::string& other_name) {
    const StoredTensor* tensor = find(name);
    const StoredTensor* copy = find(other_name);
    if (tensor != nullptr && copy != nullptr && reader_.same_values(*tensor, *copy)) by_name_.erase(other_name);
  }

  void check_tensors(Architecture architecture) const {
    architecture.lora = lora_;
    architecture.frozen.clear();
    const ParameterTable all_adapted(architecture, 1);
    auto rest = by_name_;
    std::vector<std::string> missing;
    std::vector<std::string> misshapen;
    for (const FileTensor& tensor : file_tensors(all_adapted)) {
      const Parameter& parameter = *tensor[0];
      const StoredTensor* stored = find(parameter.stored.name);
      const Kind other = parameter.kind == Kind::kAdapterIn ? Kind::kAdapterOut : Kind::kAdapterIn;
      if (stored == nullptr && parameter.is_adapter() && find(parameter.module + ending_of(other)) != nullptr)
        missing.push_back(parameter.stored.name);
      if (stored == nullptr) continue;
      rest.erase(parameter.stored.name);
      std::vector<int64_t> shape = parameter.stored_shape();
      if (parameter.has_a_row_per_token() && !stored->shape.empty()) shape[0] = std::min(shape[0], stored->shape[0]);
      if (stored->shape != shape || !stored->dtype) {
        misshapen.push_back(
            fmt::format("{} is {} {} but should be {}", stored->name, stored->stored_dtype, stored->shape, shape));
      }
    }
    std::vector<std::string> unexpected;
    unexpected.reserve(rest.size());
    for (const auto& [name, tensor] : rest) unexpected.push_back(shorten(tensor->name, 100));
    const std::string problems = list_problems("missing", missing) + list_problems("misshapen", misshapen) +
                                 list_problems("unexpected", unexpected);
    if (problems.empty()) return;
    throw InputError(file_.path().string(), "the adapter does not fit its base model" + problems,
                     "check base_model_name_or_path in adapter_config.json, or merge it with PEFT's merge_and_unload");
  }

  // Whatever it holds must train again, or the next adapter would lack it.
  void check_that_it_can_go_on(const Architecture& architecture) const {
    std::vector<std::string> unused;
    auto rest = by_name_;
    const ParameterTable table(architecture, 1);
    for (const Parameter* parameter : table.parameters()) {
      if (parameter->trains) rest.erase(parameter->stored.name);
    }
    unused.reserve(rest.size());
    for (const auto& [name, tensor] : rest) unused.push_back(name);
    const Lora& asked = architecture.lora;
    if (asked.rank == lora_.rank && std::abs(asked.scale() / lora_.scale() - 1) < 1e-6 && unused.empty()) return;
    throw InputError(
        file_.path().string(),
        fmt::format("model.lora does not describe this adapter, which has rank {}, alpha {:g} and rslora {}{}",
                    lora_.rank, lora_.alpha, lora_.rank_stabilised, list_problems("would not train", unused)),
        "give model.lora the adapter's values and targets, and name its other tensors in model.freeze with "
        "a leading '!'; or remove model.lora, which merges the adapter");
  }

  std::unique_ptr<WeightSource> base_;
  Lora lora_;
  bool merges_;
  SafetensorsFile file_;
  TensorReader reader_;
  std::map<std::string, const StoredTensor*> by_name_;
};

}  // namespace

std::unique_ptr<WeightSource> adapted_weights(const Architecture& architecture, std::unique_ptr<WeightSource> base,
                                              const fs::path& folder) {
  return std::make_unique<AdaptedWeights>(architecture, std::move(base), folder);
}

}  // namespace trireme
