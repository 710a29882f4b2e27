#include "model/peft.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/pulse.h"
#include "base/threads.h"
#include "store/model_source.h"

namespace trireme {
namespace {

// The last parts of the adapted modules' names, unless PEFT would find more modules by them.
std::set<std::string> target_modules(const ParameterTable& table) {
  std::set<std::string> modules;
  std::set<std::string> endings;
  const auto ending_of_name = [](const std::string& module) { return module.substr(module.rfind('.') + 1); };
  for (const Parameter* parameter : table.parameters()) {
    if (!parameter->is_adapter()) continue;
    modules.insert(parameter->module);
    endings.insert(ending_of_name(parameter->module));
  }
  const bool finds_more = std::ranges::any_of(table.parameters(), [&](const Parameter* parameter) {
    return !modules.contains(parameter->module) && endings.contains(ending_of_name(parameter->module));
  });
  return finds_more ? modules : endings;
}

}  // namespace

std::string adapter_config(const Architecture& architecture, const ParameterTable& table, const std::string& base) {
  const Lora& lora = architecture.lora;
  const auto whole_alpha = static_cast<int64_t>(lora.alpha);
  // A folder or a URL is kept whole; a Hub name may end in "@revision".
  const size_t at = looks_like_hub_name(base) ? base.find('@') : std::string::npos;
  const nlohmann::json config = {
      {"peft_type", "LORA"},
      {"task_type", architecture.masked_lm ? nlohmann::json() : nlohmann::json("CAUSAL_LM")},
      {"base_model_name_or_path", base.substr(0, at)},
      {"revision", at == std::string::npos ? nlohmann::json() : nlohmann::json(base.substr(at + 1))},
      {"r", lora.rank},
      {"lora_alpha",
       static_cast<double>(whole_alpha) == lora.alpha ? nlohmann::json(whole_alpha) : nlohmann::json(lora.alpha)},
      {"lora_dropout", std::round(1e6 * lora.dropout) / 1e6},
      {"use_rslora", lora.rank_stabilised},
      {"target_modules", target_modules(table)},
      {"fan_in_fan_out", architecture.names.transposed},
      {"bias", "none"},
      {"inference_mode", true}};
  return config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

std::string name_in_adapter(const Parameter& parameter, const ParameterTable& table) {
  const Layer& layer = table.layer(table[parameter.unit].layer);
  const auto adapts_it = [&](const Parameter& other) { return other.is_adapter() && other.module == parameter.module; };
  const bool wrapped = !parameter.is_adapter() && layer.trained_unit >= 0 &&
                       std::ranges::any_of(table[layer.trained_unit].parameters, adapts_it);
  return "base_model.model." + parameter.module + (wrapped ? ".base_layer" : "") + ending_of(parameter.kind);
}

void add_low_rank(std::span<float> values, int64_t first, std::span<const float> a, std::span<const float> b,
                  int64_t rank, float scale) {
  const int64_t cols = std::ssize(a) / rank;
  const int64_t skipped = first % cols;
  parallel_for(divide_up(skipped + std::ssize(values), cols), 1, [&](int64_t first_row, int64_t last_row) {
    for (int64_t row = first_row; row < last_row; ++row) {
      const int64_t start = row * cols - skipped;  // of this row, within `values`
      const int64_t end = std::min(cols, std::ssize(values) - start);
      for (int64_t r = 0; r < rank; ++r) {
        const float factor = scale * b[row * rank + r];
        for (int64_t col = std::max<int64_t>(0, -start); col < end; ++col)
          values[start + col] += factor * a[r * cols + col];
      }
    }
  });
  pulse::beat();
}

ReadRows merging_adapters(const ParameterTable& table, const Lora& lora, ReadRows read) {
  std::map<std::string, const Parameter*> adapters;
  for (const Parameter* parameter : table.parameters()) {
    if (parameter->is_adapter()) adapters[parameter->name] = parameter;
  }
  return [adapters, lora, read = std::move(read), a = std::vector<float>(), in_a = std::string()](
             const Parameter& parameter, int64_t first, std::span<float> values) mutable {
    read(parameter, first, values);
    const auto in = adapters.find(parameter.module + ending_of(Kind::kAdapterIn));
    if (parameter.kind != Kind::kWeight || in == adapters.end()) return;
    if (in_a != in->first) {
      in_a = in->first;
      a.resize(in->second->size());
      read(*in->second, 0, a);
    }
    const std::string part = parameter.name.substr(parameter.stored.name.size());
    std::vector<float> b(std::ssize(values) / parameter.cols * lora.rank);
    read(*adapters.at(parameter.module + ending_of(Kind::kAdapterOut) + part), first / parameter.cols * lora.rank, b);
    add_low_rank(values, first, a, b, lora.rank, lora.scale());
  };
}

}  // namespace trireme
