#pragma once

#include <cstdint>
#include <utility>

#include "device/ops.h"
#include "model/parameters.h"

namespace trireme {

struct AdamWSettings {
  std::pair<double, double> betas = {0.9, 0.999};
  double epsilon = 1e-8;
  double weight_decay = 0;
  double clip_norm = 1;  // of the whole gradient; 0 for no clipping
};

// What one step does to every parameter, wherever its pieces lie.
class AdamWStep {
 public:
  // `step` counts the steps taken, from 1.
  AdamWStep(const AdamWSettings& settings, int64_t step, double learning_rate, double gradient_norm);

  bool is_first() const { return op_.step == 1; }
  // The op for a parameter of this role; the caller adds the tensors.
  op::AdamW for_role(Role role) const;

 private:
  op::AdamW op_;
};

}  // namespace trireme
