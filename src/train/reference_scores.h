#pragma once

#include <functional>
#include <vector>

#include "model/weight_source.h"
#include "step/step.h"
#include "train/run_inputs.h"

namespace trireme {

// What DPO needs of its reference, the model that the run began with: the log-probability of each answer. They are
// worked out once and go into every checkpoint, so no second model is held, and a resumed run does not score again.
class ReferenceScores {
 public:
  // For the pairs of the first `updates` batches, and of the evaluation sets. `known` is from an earlier `apply`.
  ReferenceScores(RunInputs& run_inputs, const OrderSettings& order, int64_t updates, std::vector<ExtraTensor> known);

  int64_t missing() const { return missing_; }
  // All ranks call it, with the reference's weights in the step.
  void score_missing(Step& step, const std::function<void(double share_done)>& on_progress);
  // Gives each set its pairs' values, and returns them as [pairs, 2], named by the set's hash, with NaN where not
  // needed.
  std::vector<ExtraTensor> apply();

 private:
  struct Set {
    SampleSet* samples;
    ExtraTensor scores;
    std::vector<int64_t> missing;
  };

  std::vector<Set> sets_;
  int64_t missing_ = 0;
};

}  // namespace trireme
