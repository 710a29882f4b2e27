#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace trireme {

// Measures time in a loop that comes round often. A long gap means that this process was suspended too, so it
// hardly counts: nobody is blamed for a silence that nobody was there to break.
class AwakeClock {
 public:
  // Seconds since the last call.
  double lap() {
    constexpr double kLongestLap = 0.5;
    const auto now = std::chrono::steady_clock::now();
    return std::min(kLongestLap, std::chrono::duration<double>(now - std::exchange(last_, now)).count());
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace trireme
