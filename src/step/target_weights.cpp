#include "step/target_weights.h"

#include <algorithm>

#include "base/tensor.h"

namespace trireme {

TargetWeights::TargetWeights(int64_t group, int64_t most_samples) : group_(group) {
  if (group > 0) of_groups_.reserve(divide_up(most_samples, group));
}

void TargetWeights::weigh(std::span<const Sample> batch) {
  if (group_ == 0) return;
  of_groups_.clear();
  int64_t counted = 0;
  for (int64_t first = 0; first < std::ssize(batch); first += group_) {
    const int64_t samples = std::min(group_, std::ssize(batch) - first);
    const int64_t targets = targets_in(batch.subspan(first, samples));
    of_groups_.push_back(targets > 0 ? static_cast<double>(samples) / static_cast<double>(targets) : 0);
    counted += targets > 0 ? samples : 0;
  }
  const double scale = static_cast<double>(targets_in(batch)) / static_cast<double>(std::max<int64_t>(counted, 1));
  for (double& weight : of_groups_) weight *= scale;
}

void TargetWeights::append(const FlatMicrobatch& microbatch, std::vector<float>& weights) const {
  if (group_ == 0) return;
  for (const int32_t row : microbatch.target_rows)
    weights.push_back(row < 0 ? 0 : static_cast<float>(of_groups_[microbatch.sample_indices[row] / group_]));
}

}  // namespace trireme
