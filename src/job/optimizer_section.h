#pragma once

#include "optim/adamw.h"

namespace trireme {

enum class OptimizerName { kAdamW };

// The job's `optimizer` keys, with their defaults.
struct OptimizerSection {
  OptimizerName name = OptimizerName::kAdamW;
  double lr = 2e-5;
  AdamWSettings adamw;  // with train.clip_norm
  DType state_dtype = DType::kF32;
};

}  // namespace trireme
