#pragma once

#include "model/layer_pass.h"

namespace trireme {

// The loss that evens out the experts' load. A sample's is E x sum over experts of f p, with f an expert's choices and
// p its probability, both as means over the sample's tokens in all blocks together. Taken by sample, it does not depend
// on how samples are packed or spread over ranks.
class BalancingLoss {
 public:
  BalancingLoss(Arena& arena, const Architecture& architecture, const CarryLayout& carry, TensorParallel& parallel,
                const PassSettings& settings);

  // Adds `share` times the samples' losses to `total` [1, 1]. Its gradient, times the model's weight, goes to
  // `d_carry`.
  void run(const SavedActivations& microbatch, const Tensor& total, float share, const Tensor& d_carry);

 private:
  Device& device_;
  TensorParallel& parallel_;
  CarryLayout::Columns columns_;
  float weight_;
  float factor_;
  Tensor usage_;            // [T, 2E]
  Tensor d_probabilities_;  // [T, E]
};

}  // namespace trireme
