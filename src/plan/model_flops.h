#pragma once

#include <span>

#include "data/sample.h"
#include "model/architecture.h"

namespace trireme {

// BlockSpec::mixing_flops of all the samples.
double mixing_flops(const BlockSpec& block, std::span<const Sample> batch);

// The arithmetic that an update needs however it is carried out, which is MFU's numerator. It leaves out
// recomputation, filler, and the half of attention that a causal mask hides.
class ModelFlops {
 public:
  explicit ModelFlops(const Architecture& architecture);

  double of(std::span<const Sample> batch) const;

 private:
  const Architecture& architecture_;
  int first_trained_layer_ = 0;
  double per_token_ = 0;
  double per_target_ = 0;
};

}  // namespace trireme
