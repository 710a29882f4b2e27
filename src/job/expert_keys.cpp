#include "job/expert_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "model/expert_files.h"
#include "model/selection.h"

namespace trireme {
namespace {

// What PEFT's all-linear finds: each Linear, and in some families what was one before Transformers 5.
std::vector<std::string> all_linear_targets(const Architecture& a) {
  const ExpertFiles& files = a.names.experts;
  std::set<std::string> targets;
  const auto add = [&](const std::string& module) {
    targets.insert(module.substr(module.find('.', a.names.block.size()) + 1));
  };
  const ParameterTable table(a, 1);
  for (const Parameter* parameter : table.parameters()) {
    if (parameter->kind == Kind::kAdapterIn && parameter->experts == 0) add(parameter->module);
  }
  for (const MoeSpec* moe : a.all<MoeSpec>()) {
    if (moe->router.is_linear || files.are_targets) add(moe->router.module);
    if (!moe->dense_gate.empty()) add(moe->dense_gate);
  }
  if (files.are_targets) targets.insert({files.gate, files.up, files.down});
  return {targets.begin(), targets.end()};
}

}  // namespace

void apply_expert_keys(const Job& job, Architecture& architecture) {
  Architecture& a = architecture;
  if (const auto& asked = job.model.balancing_loss)
    a.balancing_weight = static_cast<float>(asked->value_or(a.usual_balancing_weight));
  if (a.balancing_weight > 0 && a.experts() == 0) {
    throw InputError(job.place_of("model.balancing_loss"),
                     fmt::format("it is {}, and this model has no experts", a.balancing_weight), "remove the key");
  }
  if (a.experts() > 0 && a.lora && a.lora.targets.empty() && !job.model.adapts_all_experts)
    a.lora.targets = all_linear_targets(a);
}

bool names_experts_or_gates(const Architecture& architecture, const std::string& target) {
  const ExpertFiles& files = architecture.names.experts;
  return std::ranges::any_of(architecture.all<MoeSpec>(), [&](const MoeSpec* moe) {
    const auto is_named = [&](std::string_view part) {
      return is_experts_target(fmt::format("{}.{}", moe->experts.module, part), target, files);
    };
    return is_target(moe->router.module, target) || is_target(moe->dense_gate, target) ||
           std::ranges::any_of(std::array<std::string_view, 7>{"gate_up_proj", "gate_proj", "up_proj", "down_proj",
                                                               files.gate, files.up, files.down},
                               is_named);
  });
}

void check_experts_dropout(const Job& job, const ParameterTable& table) {
  const auto adapts_experts = [](const Parameter* p) { return p->experts > 0 && p->is_adapter(); };
  if (job.model.lora.dropout == 0 || std::ranges::none_of(table.parameters(), adapts_experts)) return;
  throw InputError(
      job.place_of("model.lora"),
      fmt::format("its dropout is {}, and adapters on experts can have none, as in PEFT", job.model.lora.dropout),
      "set model.lora.dropout to 0, or name only attention's projections in model.lora.targets");
}

}  // namespace trireme
