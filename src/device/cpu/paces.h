#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace trireme::cpu {

// How fast each thread has lately multiplied, beside the others. A core that shares its units with another machine's,
// as in a cloud, is slower for seconds at a time, and with equal shares the whole team would wait for it.
class Paces {
 public:
  explicit Paces(int threads) : paces_(threads, 1), latest_(threads) {}

  // A thread's part of [0, count), in a column of `down` threads that are `across` apart; none if it is below them.
  std::pair<int64_t, int64_t> share_of(int64_t count, int thread, int across, int down) const;
  // From each thread itself, in any unit.
  void note(int thread, double speed) { latest_[thread] = speed; }
  // After all have noted, if they do.
  void learn();

 private:
  std::vector<double> paces_;
  std::vector<double> latest_;
};

}  // namespace trireme::cpu
