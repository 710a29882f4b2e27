#pragma once

#include <string>
#include <vector>

#include "optim/optimizer.h"

namespace trireme {

// The job's `optimizer` keys and train.clip_norm, with their defaults.
struct OptimizerSection : OptimizerSettings {
  DType state_dtype = DType::kF32;
  std::vector<std::string> no_decay;  // see Architecture::undecayed
  bool has_own_lr = false;            // if not, `lr` follows objective.name and model.lora
};

}  // namespace trireme
