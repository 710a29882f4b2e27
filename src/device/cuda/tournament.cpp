#include "device/cuda/tournament.h"

#include <algorithm>

#include "base/error.h"

namespace trireme::cuda {

Tournament::Tournament(int candidates) : candidates_(candidates) {
  expect(candidates <= kMostCandidates, "a tournament has room for its candidates");
  for (int i = 0; i < candidates; ++i) entrants_[i].admitted = true;
}

std::optional<int> Tournament::next_trial() {
  if (candidates_ < 2 || runs_ == kUntimedRuns + kRounds * candidates_) return std::nullopt;
  const int trial = runs_++ - kUntimedRuns;
  if (trial < 0 || !entrants_[trial % candidates_].admitted) return std::nullopt;
  return trial % candidates_;
}

void Tournament::report(int candidate, float time) {
  std::optional<float>& best = entrants_[candidate].best_time;
  best = std::min(best.value_or(time), time);
}

void Tournament::disqualify(int candidate) { entrants_[candidate].admitted = false; }

std::optional<int> Tournament::leader() const {
  constexpr float kClearlyLess = 0.98F;
  std::optional<int> leader;
  for (int i = 0; i < candidates_; ++i) {
    if (!entrants_[i].admitted) continue;
    const std::optional<float>& time = entrants_[i].best_time;
    const std::optional<float>& to_beat = entrants_[leader.value_or(i)].best_time;
    if (!leader || (time && to_beat && *time < kClearlyLess * *to_beat)) leader = i;
  }
  return leader;
}

}  // namespace trireme::cuda
