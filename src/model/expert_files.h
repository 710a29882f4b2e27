#pragma once

// Files that hold a stack of experts' matrices as a tensor for each expert.

#include <span>
#include <string>
#include <vector>

#include "model/parameters.h"

namespace trireme {

// The name in files of a tensor that has `name` in memory.
std::string name_in_expert_files(std::string name, const ExpertFiles& files);

// As `is_target`, for a projection of experts. As in PEFT, a name that a dense MLP has too means them in some families
// only.
bool is_experts_target(std::string_view module, std::string_view target, const ExpertFiles& files);

// The tensors that hold equal runs of the parameter's rows, in order. Empty if it has no such form.
std::vector<std::string> names_by_expert(const Parameter& parameter, const ExpertFiles& files);

}  // namespace trireme
