#include "train/loss_history.h"

#include <algorithm>

namespace trireme {

void LossHistory::add(int64_t update, double loss) {
  if (first_update == 0) {
    first_update = update;
    first = loss;
  }
  if (recent.size() >= kRecent) recent.erase(recent.begin());
  recent.push_back(loss);
}

double LossHistory::recent_median() const {
  std::vector<double> sorted = recent;
  std::ranges::sort(sorted);
  return sorted.at(sorted.size() / 2);
}

}  // namespace trireme
