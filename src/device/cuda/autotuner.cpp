#include "device/cuda/autotuner.h"

#include <algorithm>

#include "base/error.h"

namespace trireme::cuda {

Autotuner::Autotuner(int candidates) : candidates_(candidates) {
  expect(candidates <= kMostCandidates, "a autotuner has room for its candidates");
  for (int i = 0; i < candidates; ++i) entries_[i].admitted = true;
}

std::optional<int> Autotuner::next_trial() {
  if (candidates_ < 2 || runs_ == kUntimedRuns + kRounds * candidates_) return std::nullopt;
  const int trial = runs_++ - kUntimedRuns;
  if (trial < 0 || !entries_[trial % candidates_].admitted) return std::nullopt;
  return trial % candidates_;
}

void Autotuner::report(int candidate, float time) {
  std::optional<float>& best = entries_[candidate].best_time;
  best = std::min(best.value_or(time), time);
}

void Autotuner::disqualify(int candidate) { entries_[candidate].admitted = false; }

std::optional<int> Autotuner::leader() const {
  constexpr float kClearlyLess = 0.98F;
  std::optional<int> leader;
  for (int i = 0; i < candidates_; ++i) {
    if (!entries_[i].admitted) continue;
    const std::optional<float>& time = entries_[i].best_time;
    const std::optional<float>& to_beat = entries_[leader.value_or(i)].best_time;
    if (!leader || (time && to_beat && *time < kClearlyLess * *to_beat)) leader = i;
  }
  return leader;
}

}  // namespace trireme::cuda
