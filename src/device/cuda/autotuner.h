#pragma once

#include <array>
#include <optional>

namespace trireme::cuda {

// Finds the fastest of a few algorithms from timings that arrive late and are noisy. Noise only ever adds time, so a
// candidate counts with its best. The first is the library's favourite, and stays so unless another clearly beats it.
class Autotuner {
 public:
  static constexpr int kMostCandidates = 6;
  static constexpr int kUntimedRuns = 4;  // so that a rare shape tries nothing
  static constexpr int kRounds = 3;       // the first also pays for loading the candidate's kernel

  explicit Autotuner(int candidates);

  // Called once for each run: the candidate that should now run and be timed, if any.
  std::optional<int> next_trial();
  void report(int candidate, float time);
  void disqualify(int candidate);

  // The best so far; nothing if no candidate is left.
  std::optional<int> leader() const;

 private:
  struct Candidate {
    bool admitted = false;
    std::optional<float> best_time;
  };

  int candidates_;
  int runs_ = 0;
  std::array<Candidate, kMostCandidates> entries_{};
};

}  // namespace trireme::cuda
