#pragma once

#include <span>
#include <vector>

#include "data/packing.h"

namespace trireme {

// For a loss that is a mean of means. An update's samples form consecutive groups; each group has the mean over its
// own targets, and counts by its samples. A group with no target is left out. The weights average 1.
class TargetWeights {
 public:
  // With a `group` of 0 there are no weights, and all targets count the same.
  TargetWeights(int64_t group, int64_t most_samples);

  void weigh(std::span<const Sample> batch);
  // Appends one for each target of a microbatch of that batch.
  void append(const FlatMicrobatch& microbatch, std::vector<float>& weights) const;

 private:
  int64_t group_;
  std::vector<double> of_groups_;
};

}  // namespace trireme
