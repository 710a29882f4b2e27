#pragma once

#include "optim/optimizer.h"

namespace trireme {

// The job's `optimizer` keys and train.clip_norm, with their defaults.
struct OptimizerSection : OptimizerSettings {
  static constexpr double kLoraRate = 2e-4;  // an adapter starts at zero, and needs ten times the rate of the weights

  DType state_dtype = DType::kF32;
  bool has_own_lr = false;  // if not, `lr` follows model.lora
};

}  // namespace trireme
