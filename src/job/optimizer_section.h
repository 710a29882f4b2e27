#pragma once

#include "optim/optimizer.h"

namespace trireme {

// The job's `optimizer` keys and train.clip_norm, with their defaults.
struct OptimizerSection : OptimizerSettings {
  DType state_dtype = DType::kF32;
};

}  // namespace trireme
