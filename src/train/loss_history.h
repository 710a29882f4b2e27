#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace trireme {

// The training losses by which a run is judged to have diverged. Skipped updates are not among them.
struct LossHistory {
  static constexpr size_t kRecent = 20;

  int64_t first_update = 0;  // counted from 1; 0 until there is a loss
  double first = 0;
  std::vector<double> recent;  // the last kRecent, oldest first

  void add(int64_t update, double loss);
  // Of an even number, the larger of the two in the middle. There must be a loss.
  double recent_median() const;
  // Whether a cross-entropy exceeds both twice the first loss and the first plus 2.
  bool is_far_above_first(double loss) const { return loss > 2 * first && loss > first + 2; }
};

}  // namespace trireme
