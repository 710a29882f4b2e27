#pragma once

#include <optional>
#include <span>
#include <vector>

#include "generate/replies.h"
#include "step/grpo.h"
#include "train/run_inputs.h"

namespace trireme {

// Makes GRPO's batches: it samples completions from the weights in training, and has them scored. The draws follow from
// the seed and the update's number, so a resumed run makes the same. All ranks make the same calls.
class Rollouts {
 public:
  // Throws a SharedError if the job's scorer cannot judge the training set.
  Rollouts(const Job& job, RunInputs& run_inputs, const Ranks& ranks);

  // A scorer's failure is a SharedError.
  void sample(Decoder& decoder, std::span<const Sample> batch, int64_t number);

  // These tell of the last call.
  std::span<const Completion> completions() const { return completions_; }
  std::span<const Sample> samples() const { return samples_; }
  Metric cut_short() const { return {"cut_short", "cut short", cut_short_, true}; }

 private:
  const Job& job_;
  const Ranks& ranks_;
  std::optional<Replier> replier_;
  std::optional<Scorer> scorer_;
  std::vector<Completion> completions_;
  std::vector<Sample> samples_;
  double cut_short_ = 0;
};

}  // namespace trireme
