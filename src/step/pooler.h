#pragma once

#include <span>
#include <vector>

#include "comm/single.h"
#include "parallel/training_state.h"
#include "step/passes.h"

namespace trireme {

// A whole model on one device, which gives each sample the mean of its last hidden states at its targets.
class Pooler {
 public:
  // Of the settings, only the model, the dtype, the microbatch's tokens and the batch's limits count.
  Pooler(StepSettings settings, Device& device, int64_t arena_bytes);

  int64_t bytes() const { return arena_.used().total(); }
  // To load the weights into, before `prepare`.
  TrainingState& state() { return state_; }
  void prepare() { passes_.prepare(); }

  // Appends [samples, W].
  void pool(std::span<const Sample> batch, std::vector<float>& vectors);

 private:
  StepSettings settings_;
  Arena arena_;
  SingleRank world_;
  Mesh mesh_;
  Placement placement_;
  TrainingState state_;
  Passes passes_;
  Tensor sums_;
  std::unique_ptr<Objective> objective_;
};

}  // namespace trireme
