#include "model/expert_files.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "model/selection.h"

namespace trireme {

std::string name_in_expert_files(std::string name, const ExpertFiles& files) {
  constexpr std::string_view kInMemory = ".mlp.";
  const size_t at = name.find(kInMemory);
  return at == std::string::npos ? name : name.replace(at + 1, kInMemory.size() - 2, files.mlp);
}

bool is_experts_target(std::string_view module, std::string_view target, const ExpertFiles& files) {
  return is_target(module, target) &&
         (files.are_targets || target == "gate_up_proj" || target.find('.') != std::string_view::npos);
}

std::vector<std::string> names_by_expert(const Parameter& parameter, const ExpertFiles& files) {
  if (parameter.experts == 0 || parameter.kind != Kind::kWeight || files.gate.empty()) return {};
  const std::string parent = name_in_expert_files(parameter.module.substr(0, parameter.module.rfind('.')), files);
  std::vector<std::string> names;
  for (int64_t expert = 0; expert < parameter.experts; ++expert) {
    for (const std::string& part :
         parameter.site == Site::kBranchEnd ? std::vector{files.down} : std::vector{files.gate, files.up})
      names.push_back(fmt::format("{}.{}.{}.weight", parent, expert, part));
  }
  return names;
}

}  // namespace trireme
