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

// Sorts the modules by how PEFT treats them.
struct PeftModules {
  PeftModules(const Architecture& architecture, const ParameterTable& table) : a(architecture) {
    for (const Parameter* parameter : table.parameters()) {
      if (parameter->kind == Kind::kAdapterIn) adapted.insert(parameter->module);
    }
    for (const Parameter* parameter : table.parameters()) {
      if (parameter->trains && parameter->kind == Kind::kWeight) adapted.erase(parameter->module);
    }
    for (const Parameter* parameter : table.parameters()) {
      if (adapted.contains(parameter->module) && parameter->kind == Kind::kWeight &&
          (parameter->experts > 0 || parameter->site == Site::kRouter))
        as_parameters[parameter->module] = parameter->stored.name;
      if (parameter->kind == Kind::kAdapterOut && parameter->cols != a.lora.rank) doubles_rank = true;
      if (!parameter->trains || parameter->is_adapter()) continue;
      if (adapted.contains(parameter->module)) {
        trains_adapted_bias = true;
      } else if (a.head.tied && parameter->has_a_row_per_token()) {
        saved.insert({a.names.embedding, a.names.head});
      } else {
        saved.insert(saved_as(parameter->module));
      }
    }
  }

  // PEFT always saves the whole of a classifier, and RoBERTa's has two modules.
  static std::string saved_as(const std::string& module) {
    return module.starts_with("classifier.") ? "classifier" : module;
  }

  // Transformers adds a masked LM's last bias in the head.
  const std::string& module_of(const Parameter& parameter) const {
    return parameter.site == Site::kLogitBias ? a.names.head : parameter.module;
  }

  // PEFT wraps the experts' module once for each adapted stack, that of the gates and ups innermost.
  std::string wrapper_of(const Parameter& adapter) const {
    if (adapter.experts == 0) return adapter.module;
    const std::string experts = adapter.module.substr(0, adapter.module.rfind('.'));
    const std::string down = experts + ".down_proj";
    return adapter.module != down && adapted.contains(down) ? experts + ".base_layer" : experts;
  }

  const Architecture& a;
  std::set<std::string> adapted;
  std::map<std::string, std::string> as_parameters;  // those of them that are no Linear, with their tensors' names
  bool doubles_rank = false;                         // of the experts' gates and ups
  std::set<std::string> saved;
  bool trains_adapted_bias = false;
};

std::string last_part(const std::string& module) { return module.substr(module.rfind('.') + 1); }

// The last parts of the adapted modules' names, unless PEFT would find more modules by them.
std::set<std::string> target_modules(const PeftModules& modules, const ParameterTable& table) {
  std::set<std::string> adapted = modules.adapted;
  std::erase_if(adapted, [&](const std::string& module) { return modules.as_parameters.contains(module); });
  // A vision tower has projections of the same names, and PEFT takes an MLP's for the experts' too.
  if (modules.a.is_wrapped || modules.a.experts() > 0) return adapted;
  std::set<std::string> endings;
  for (const std::string& module : adapted) endings.insert(last_part(module));
  const bool finds_more = std::ranges::any_of(table.parameters(), [&](const Parameter* parameter) {
    return !adapted.contains(parameter->module) && endings.contains(last_part(parameter->module));
  });
  return finds_more ? adapted : endings;
}

}  // namespace

std::vector<NamedTensor> adapter_tensors(const Architecture& architecture, const ParameterTable& table) {
  const PeftModules modules(architecture, table);
  std::vector<NamedTensor> tensors;
  for (const FileTensor& parts : file_tensors(table)) {
    const Parameter& parameter = *parts[0];
    const auto add = [&](const std::string& module) {
      tensors.push_back({"base_model.model." + module + ending_of(parameter.kind), parts});
    };
    const std::string& module = modules.module_of(parameter);
    if (parameter.kind == Kind::kTokenRows) {
      add(module);
    } else if (modules.adapted.contains(module)) {
      if (parameter.trains) add(parameter.is_adapter() ? modules.wrapper_of(parameter) : module + ".base_layer");
    } else if (modules.saved.contains(PeftModules::saved_as(module)) && !parameter.is_adapter()) {
      add(module);
      if (parameter.site == Site::kTable && architecture.head.tied) add(architecture.names.head);
    }
  }
  return tensors;
}

std::string adapter_config(const Architecture& architecture, const ParameterTable& table, const std::string& base) {
  const PeftModules modules(architecture, table);
  const Lora& lora = architecture.lora;
  const auto whole_alpha = static_cast<int64_t>(lora.alpha);
  const size_t at = looks_like_hub_name(base) ? base.find('@') : std::string::npos;
  nlohmann::json config = {
      {"peft_type", "LORA"},
      {"task_type", architecture.classifier         ? nlohmann::json("SEQ_CLS")
                    : architecture.head.fills_masks ? nlohmann::json()
                                                    : nlohmann::json("CAUSAL_LM")},
      {"base_model_name_or_path", base.substr(0, at)},
      {"revision", at == std::string::npos ? nlohmann::json() : nlohmann::json(base.substr(at + 1))},
      {"r", lora.rank},
      {"lora_alpha",
       static_cast<double>(whole_alpha) == lora.alpha ? nlohmann::json(whole_alpha) : nlohmann::json(lora.alpha)},
      {"lora_dropout", std::round(1e6 * lora.dropout) / 1e6},
      {"use_rslora", lora.rank_stabilised},
      {"target_modules", target_modules(modules, table)},
      {"fan_in_fan_out", architecture.names.transposed},
      {"bias", modules.trains_adapted_bias ? "lora_only" : "none"},
      {"inference_mode", true}};
  // Older releases of PEFT do not know all of these, so each is written only if it is needed.
  if (architecture.head.fills_masks && !architecture.classifier) {
    config["auto_mapping"] = {{"base_model_class", architecture.model_class}, {"parent_library", "transformers"}};
  } else if (architecture.head.tied && modules.saved.contains(architecture.names.head)) {
    config["ensure_weight_tying"] = true;
  }
  for (const Parameter* parameter : table.parameters()) {
    if (parameter->kind == Kind::kTokenRows)
      config["trainable_token_indices"][parameter->module] = parameter->token_ids;
  }
  for (const auto& [module, tensor] : modules.as_parameters) config["target_parameters"].push_back(tensor);
  if (modules.doubles_rank) {
    config["rank_pattern"][kExpertsGateUpPattern] = 2 * lora.rank;
    config["alpha_pattern"][kExpertsGateUpPattern] = 2 * lora.alpha;
  }
  if (!modules.saved.empty()) config["modules_to_save"] = modules.saved;
  return config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

void add_low_rank(const Parameter& weight, int64_t first, std::span<float> values, std::span<const float> a,
                  std::span<const float> b, const Lora& lora) {
  const int64_t cols = weight.cols;
  const int64_t experts = std::max<int64_t>(1, weight.experts);
  const int64_t rank = std::ssize(a) / cols / experts;
  const float scale = lora.scale(rank);
  const int64_t skipped = first % cols;
  parallel_for(divide_up(skipped + std::ssize(values), cols), 1, [&](int64_t first_row, int64_t last_row) {
    for (int64_t row = first_row; row < last_row; ++row) {
      const int64_t start = row * cols - skipped;  // of this row, within `values`
      const int64_t end = std::min(cols, std::ssize(values) - start);
      const int64_t first_of_a = (first / cols + row) / (weight.rows / experts) * rank;
      for (int64_t r = 0; r < rank; ++r) {
        const float factor = scale * b[row * rank + r];
        for (int64_t col = std::max<int64_t>(0, -start); col < end; ++col)
          values[start + col] += factor * a[(first_of_a + r) * cols + col];
      }
    }
  });
  pulse::beat();
}

void replace_rows(std::span<float> values, int64_t first, std::span<const int32_t> ids, std::span<const float> rows) {
  const int64_t cols = std::ssize(rows) / std::ssize(ids);
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    const int64_t start = ids[i] * cols - first;  // of this row, within `values`
    for (int64_t col = std::max<int64_t>(0, -start); col < std::min(cols, std::ssize(values) - start); ++col)
      values[start + col] = rows[i * cols + col];
  }
}

ReadRows merging_adapters(const ParameterTable& table, const Lora& lora, ReadRows read) {
  std::map<std::string, const Parameter*> adapters;
  for (const Parameter* parameter : table.parameters()) {
    if (parameter->is_adapter()) adapters[parameter->name] = parameter;
  }
  return [adapters, lora, read = std::move(read), a = std::vector<float>(), in_a = std::string()](
             const Parameter& parameter, int64_t first, std::span<float> values) mutable {
    read(parameter, first, values);
    if (parameter.kind != Kind::kWeight) return;
    if (const auto rows = adapters.find(parameter.module + ending_of(Kind::kTokenRows)); rows != adapters.end()) {
      std::vector<float> trained(rows->second->size());
      read(*rows->second, 0, trained);
      replace_rows(values, first, rows->second->token_ids, trained);
    }
    const auto in = adapters.find(parameter.module + ending_of(Kind::kAdapterIn));
    if (in == adapters.end()) return;
    if (in_a != in->first) {
      in_a = in->first;
      a.resize(in->second->size());
      read(*in->second, 0, a);
    }
    const Parameter& out = *adapters.at(adapter_out_name(parameter));
    std::vector<float> b(std::ssize(values) / parameter.cols * out.cols);
    read(out, first / parameter.cols * out.cols, b);
    add_low_rank(parameter, first, values, a, b, lora);
  };
}

}  // namespace trireme
