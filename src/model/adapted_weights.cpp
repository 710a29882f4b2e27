#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/stochastic_rounding.h"
#include "base/wording.h"
#include "model/peft.h"
#include "model/tensor_match.h"
#include "model/token_rows.h"

namespace trireme {
namespace {

// "base_model.model.X.base_layer.weight" is the model's "X.weight". PEFT names the experts' adapters by their nesting.
std::string name_in_model(std::string name, const AdapterConfig& config) {
  for (const auto& [wrapper, stack] :
       {std::pair<std::string_view, const char*>{".experts.base_layer.lora_", "gate_up_proj"},
        {".experts.lora_", config.adapts_experts_down ? "down_proj" : "gate_up_proj"}}) {
    if (const size_t at = name.find(wrapper); at != std::string::npos)
      name.replace(at, wrapper.size(), fmt::format(".experts.{}.lora_", stack));
  }
  for (const std::string_view wrapping : {"base_model.model.", "token_adapter.", "base_layer."}) {
    if (const size_t at = name.find(wrapping); at != std::string::npos) name.erase(at, wrapping.size());
  }
  return name_in_memory(std::move(name));
}

// With a target wherever the file has a part of an adapter.
Lora lora_in(const SafetensorsFile& file, const AdapterConfig& config) {
  std::set<std::string> modules;
  for (const StoredTensor& tensor : file.tensors()) {
    const std::string name = name_in_model(tensor.name, config);
    const size_t end = name.rfind(".lora_");
    if (end == std::string::npos) continue;
    if (config.doubles_experts_rank && name.substr(0, end).ends_with(".experts.gate_up_proj")) {
      const std::string experts = name.substr(0, name.rfind('.', end - 1));
      modules.insert({experts + ".gate_proj", experts + ".up_proj"});
    } else {
      modules.insert(name.substr(0, end));
    }
  }
  Lora lora = config.lora;
  lora.tokens.clear();
  lora.targets.assign(modules.begin(), modules.end());
  return lora;
}

class AdaptedWeights final : public WeightSource {
 public:
  AdaptedWeights(const Architecture& architecture, std::unique_ptr<WeightSource> base, const fs::path& folder,
                 std::optional<uint64_t> rounding_seed)
      : base_(std::move(base)),
        config_(folder / kAdapterConfigFile, architecture),
        lora_(config_.lora),
        merges_(!architecture.lora),
        rounding_seed_(rounding_seed),
        file_(folder / kAdapterWeightsFile),
        reader_([this](const StoredTensor& tensor, int64_t first, int64_t count, void* to) {
          file_.read(tensor, first, count, to);
        }) {
    for (const StoredTensor& tensor : file_.tensors()) by_name_[name_in_model(tensor.name, config_)] = &tensor;
    const TensorNames& names = architecture.names;
    if (architecture.head.tied) forget_tied_copy(names.embedding + ".weight", names.head + ".weight");
    if (architecture.head.tied && architecture.head.bias && names.head_bias != names.head)
      forget_tied_copy(names.head_bias + ".bias", names.head + ".bias");
    take_token_rows(architecture);
    Architecture own = architecture;
    own.lora = lora_in(file_, config_);
    own.frozen.clear();
    own_table_.emplace(own, 1);
    for (const Parameter* parameter : own_table_->parameters()) {
      if (parameter->kind == Kind::kAdapterOut) own_adapters_out_[parameter->name] = parameter;
    }
    check_tensors();
    if (!merges_ && !architecture.lora.only_runs) check_that_it_can_go_on(architecture);
  }

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    if (parameter.kind == Kind::kTokenRows)
      return read_rows_of_table(parameter, first, values, std::bind_front(&AdaptedWeights::read, this));
    // A table may have grown again since the adapter was saved.
    const StoredTensor* own = find(parameter.stored.name);
    const int64_t held = own == nullptr ? 0 : std::clamp<int64_t>(own->elements - first, 0, std::ssize(values));
    if (held > 0) reader_.read(*own, parameter, first, values.first(held));
    if (held < std::ssize(values)) base_->read(parameter, first + held, values.subspan(held));
    if (parameter.kind != Kind::kWeight) return;

    const bool has_rows = replace_token_rows(parameter, first, values);
    if (merges_ && (merge(parameter, first, values) || has_rows) && rounding_seed_)
      round_stochastically(values, dtype(), rounding_draws(*rounding_seed_, parameter), first);
  }

  bool is_quantized(const Parameter& parameter) const override {
    const bool is_merged = merges_ && find(parameter.module + ending_of(Kind::kAdapterIn)) != nullptr;
    return find(parameter.stored.name) == nullptr && !is_merged && base_->is_quantized(parameter);
  }

  void read_records(const Parameter& parameter, const Block& block, std::span<uint32_t> records) const override {
    base_->read_records(parameter, block, records);
  }

  std::vector<ExtraTensor> extra_tensors() const override { return base_->extra_tensors(); }

  const WrapperFiles* wrapper() const override { return base_->wrapper(); }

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

  // False if the weight has no adapter.
  bool merge(const Parameter& weight, int64_t first, std::span<float> values) const {
    const StoredTensor* in = find(weight.module + ending_of(Kind::kAdapterIn));
    if (in == nullptr) return false;
    const int64_t first_row = first / weight.cols;
    const Parameter& out = *own_adapters_out_.at(adapter_out_name(weight));
    std::vector<float> b((divide_up(first + std::ssize(values), weight.cols) - first_row) * out.cols);
    // The head may have grown since.
    const StoredTensor& stored = *find(out.stored.name);
    const int64_t held = std::clamp<int64_t>(stored.elements - first_row * out.cols, 0, std::ssize(b));
    reader_.read(stored, out, first_row * out.cols, std::span(b).first(held));
    add_low_rank(weight, first, values, *reader_.whole(*in), b, lora_);
    return true;
  }

  // False if the adapter has no rows for this weight.
  bool replace_token_rows(const Parameter& weight, int64_t first, std::span<float> values) const {
    const auto found = token_rows_.find(weight.module);
    if (found == token_rows_.end()) return false;
    replace_rows(values, first, config_.token_rows.at(weight.module), found->second);
    return true;
  }

  void take_token_rows(const Architecture& architecture) {
    for (const auto& [table, ids] : config_.token_rows) {
      if (ids.empty()) continue;
      const auto found = by_name_.find(table + ".trainable_tokens_delta");
      const std::vector shape = {std::ssize(ids), architecture.width};
      if (found == by_name_.end() || found->second->shape != shape || !found->second->dtype ||
          std::ranges::max(ids) >= architecture.vocabulary) {
        throw InputError(file_.path().string(),
                         fmt::format("it should have {} rows of {}, for ids below {}, as trainable_token_indices says",
                                     shape, table, architecture.vocabulary),
                         "use the adapter_config.json and the config.json that were saved with it");
      }
      token_rows_[table] = *reader_.whole(*found->second);
      by_name_.erase(found);
    }
  }

  // PEFT saves a tied tensor under either of its names, or both. If the two differ, the second stays, as unexpected.
  void forget_tied_copy(const std::string& name, const std::string& other_name) {
    const StoredTensor* copy = find(other_name);
    if (copy != nullptr && reader_.same_values(*by_name_.try_emplace(name, copy).first->second, *copy))
      by_name_.erase(other_name);
  }

  void check_tensors() const {
    auto rest = by_name_;
    std::vector<std::string> missing;
    std::vector<std::string> misshapen;
    for (const FileTensor& tensor : file_tensors(*own_table_)) {
      const Parameter& parameter = *tensor[0];
      const StoredTensor* stored = find(parameter.stored.name);
      const Kind other = parameter.kind == Kind::kAdapterIn ? Kind::kAdapterOut : Kind::kAdapterIn;
      if (stored == nullptr && parameter.is_adapter() && find(parameter.module + ending_of(other)) != nullptr)
        missing.push_back(parameter.stored.name);
      if (stored == nullptr) continue;
      rest.erase(parameter.stored.name);
      std::vector<int64_t> shape = parameter.stored.shape;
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

  // Whatever it holds must be in the next adapter too.
  void check_that_it_can_go_on(const Architecture& architecture) const {
    auto rest = by_name_;
    const ParameterTable table(architecture, 1);
    const auto takes_up = [&](const Parameter& parameter) {
      const StoredTensor* own = find(parameter.stored.name);
      if (own != nullptr && (!parameter.is_adapter() || own->shape == parameter.stored.shape))
        rest.erase(parameter.stored.name);
    };
    for (const NamedTensor& saved : adapter_tensors(architecture, table)) takes_up(*saved.parts[0]);
    for (const Parameter* parameter : table.parameters()) {
      if (parameter->trains) takes_up(*parameter);
    }
    std::vector<std::string> unused;
    unused.reserve(rest.size());
    for (const auto& [name, tensor] : rest) unused.push_back(name);
    for (const auto& entry : token_rows_) {
      const auto keeps_them = [&](const Parameter* p) {
        return p->module == entry.first && p->trains &&
               (p->kind == Kind::kWeight || std::ranges::includes(p->token_ids, lora_.tokens));
      };
      if (std::ranges::none_of(table.parameters(), keeps_them))
        unused.push_back(fmt::format("the rows of {} for model.trainable_tokens {}", entry.first, lora_.tokens));
    }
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
  AdapterConfig config_;
  const Lora& lora_;
  bool merges_;
  std::optional<uint64_t> rounding_seed_;
  SafetensorsFile file_;
  TensorReader reader_;
  std::map<std::string, const StoredTensor*> by_name_;
  std::optional<ParameterTable> own_table_;
  std::map<std::string, const Parameter*> own_adapters_out_;
  std::map<std::string, std::vector<float>> token_rows_;  // by table, for the ids that the config lists
};

}  // namespace

Lora saved_lora(const Architecture& architecture, const fs::path& folder) {
  return lora_in(SafetensorsFile(folder / kAdapterWeightsFile),
                 AdapterConfig(folder / kAdapterConfigFile, architecture));
}

std::unique_ptr<WeightSource> adapted_weights(const Architecture& architecture, std::unique_ptr<WeightSource> base,
                                              const fs::path& folder, std::optional<uint64_t> rounding_seed) {
  return std::make_unique<AdaptedWeights>(architecture, std::move(base), folder, rounding_seed);
}

}  // namespace trireme
