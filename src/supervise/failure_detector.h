#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "supervise/reports.h"

namespace trireme {

// What a FailureDetector knows of one rank.
struct RankState {
  std::optional<rank_report::Hello> hello;
  rank_report::Heartbeat beat;
  std::optional<int> crash;
  bool lost = false;  // it has crashed, or its connection has closed
  bool closed = false;
  // On the detector's clock.
  double heard_at = 0;
  double moved_at = 0;
  double waited_at = 0;
};

// The first thing that went wrong.
struct Finding {
  enum class Kind { kReported, kLost, kSilent, kAbsent, kStalled, kDeadlock, kMismatch };

  Kind kind;
  int rank = 0;
  double seconds = 0;  // for which it has been so
  Ending reported;     // for kReported; for kMismatch, the cause holds both calls
};

// Finds a run's first fault in its ranks' reports. It has no clock, socket or file of its own.
class FailureDetector {
 public:
  explicit FailureDetector(int ranks) : rank_states_(ranks) {}

  void hear(int rank, const Report& report);
  // The rank's connection has closed.
  void lose(int rank);
  // Counts only the time for which the detector itself was awake, so that a job that is suspended whole survives it.
  void pass_time(double seconds);

  const std::optional<Finding>& finding() const { return finding_; }
  const std::vector<RankState>& rank_states() const { return rank_states_; }
  // Set once the run has ended in order, or by another detector's verdict. Nothing after that is a fault.
  const std::optional<Ending>& conclusion() const { return conclusion_; }

  bool is_silent(int rank) const;

 private:
  void hear_beat(int rank, const rank_report::Heartbeat& beat);
  void compare_calls(int rank, const std::vector<CallNote>& calls);
  void look_for_absence();
  void look_for_deadlock();
  void find(Finding finding);

  std::vector<RankState> rank_states_;
  std::map<std::pair<std::string, int64_t>, std::pair<int, std::string>> calls_;  // by channel and number: who, what
  double now_ = 0;
  double last_joined_at_ = 0;
  std::optional<Finding> finding_;
  std::optional<Ending> conclusion_;
};

}  // namespace trireme
