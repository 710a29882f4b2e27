#pragma once

#include <span>
#include <vector>

#include "step/step.h"

namespace trireme {

// A prompt with one of its sampled completions.
struct Completion {
  std::vector<int32_t> ids;
  int64_t prompt_tokens = 0;
  double reward = 0;

  // With the completion's tokens as its targets.
  Sample sample() const;
};

struct GrpoResult {
  UpdateResult update;
  std::vector<Metric> metrics;
};

// One update of GRPO with TRL's default loss, on consecutive groups of `generations`. They were sampled from the very
// weights that train, so every ratio of probabilities is 1 and nothing is clipped: the gradient is cross-entropy's,
// with a weight for each token.
GrpoResult grpo_update(Step& step, std::span<const Completion> completions, int64_t generations, int64_t number,
                       const Rates& rates);

}  // namespace trireme
