#pragma once

// The other forms in which files hold a stack of experts' matrices: a tensor for each expert, or packed as MXFP4.

#include <span>
#include <string>
#include <vector>

#include "model/parameters.h"
#include "store/weight_files.h"

namespace trireme {

// The name in files of a tensor that has `name` in memory.
std::string name_in_expert_files(std::string name, const ExpertFiles& files);

// As `is_target`, for a projection of experts. As in PEFT, a name that a dense MLP has too means them in some families
// only.
bool is_experts_target(std::string_view module, std::string_view target, const ExpertFiles& files);

// The tensors that hold equal runs of the parameter's rows, in order. Empty if it has no such form.
std::vector<std::string> names_by_expert(const Parameter& parameter, const ExpertFiles& files);

// Each 32 values of a row are 16 bytes, the low half of a byte first, and share a power of two.
struct Mxfp4Tensors {
  const StoredTensor* blocks;  // [experts, outputs, inputs / 32, 16]
  const StoredTensor* scales;  // [experts, outputs, inputs / 32]

  bool fit(const Parameter& parameter) const;
  // As WeightSource::read.
  void read(const WeightFiles& files, const Parameter& parameter, int64_t first, std::span<float> values) const;
};

}  // namespace trireme
