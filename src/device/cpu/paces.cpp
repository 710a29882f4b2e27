#include "device/cpu/paces.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace trireme::cpu {

std::pair<int64_t, int64_t> Paces::share_of(int64_t count, int thread, int across, int down) const {
  const auto before = [&](int place) {
    double sum = 0;
    for (int i = 0; i < std::min(place, down); ++i) sum += paces_[i * across + thread % across];
    return sum;
  };
  const auto border = [&](int place) {
    return std::llround(static_cast<double>(count) * (before(place) / before(down)));
  };
  return {border(thread / across), border(thread / across + 1)};
}

void Paces::learn() {
  constexpr double kRate = 0.4;
  const auto timed = static_cast<double>(std::ranges::count_if(latest_, [](double speed) { return speed > 0; }));
  const double sum = std::accumulate(latest_.begin(), latest_.end(), 0.0);
  for (size_t i = 0; i < paces_.size(); ++i) {
    // The limits keep one interruption from idling a thread.
    if (latest_[i] > 0) paces_[i] = std::lerp(paces_[i], std::clamp(latest_[i] * timed / sum, 0.7, 1.3), kRate);
    latest_[i] = 0;
  }
}

}  // namespace trireme::cpu
