#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace trireme {

// Finds the rank that others keep waiting for. All ranks take equally long over an update, so what tells them apart
// is the time that each was busy, and not waiting.
class Stragglers {
 public:
  struct Work {
    double seconds = 0;
    double busy_seconds = 0;
    int64_t tokens = 0;
  };

  struct Slow {
    int rank;
    double ratio;  // of its busy time to that of its peers
  };

  // A rank's peers are those of its pipeline stage or, where it has that to itself, the other stages.
  Stragglers(int ranks, int ranks_per_stage)
      : window_(ranks), slow_windows_(ranks), ranks_per_stage_(ranks_per_stage) {}

  // One update's work, by rank. Returns the ranks that have now stayed slow for long enough to be named.
  std::vector<Slow> add(std::span<const Work> work);

 private:
  double slowness(int rank) const;

  std::vector<Work> window_;
  std::vector<int64_t> slow_windows_;  // in a row
  int ranks_per_stage_;
};

}  // namespace trireme
