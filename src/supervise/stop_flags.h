#pragma once

#include <chrono>
#include <optional>

#include "supervise/ranks.h"
#include "supervise/stragglers.h"

namespace trireme {

// What one rank would do after an update.
struct StopFlags {
  bool evaluation_is_due = false;  // by the clock; for this and the next three, rank 0's counts
  bool save_is_due = false;
  bool time_is_short = false;
  bool has_seen_enough = false;
  bool save_can_advance = true;  // if it can on all
  Stragglers::Work work;         // of the update, if one has just ended
};

struct AgreedFlags : StopFlags {
  int signal = 0;  // one that any rank has had
  int signalled_rank = 0;
};

// No rank may decide to stop, save or evaluate alone, because signals, clocks and disks differ between them. They
// exchange their flags between updates, so all act at the same one; and an exchange cannot end once a rank is dead.
class StopVote {
 public:
  StopVote(const Ranks& ranks, int ranks_per_stage, fs::path output)
      : ranks_(ranks), stragglers_(ranks.size(), ranks_per_stage), output_(std::move(output)) {}

  // Also names a rank that has stayed slow.
  AgreedFlags agree(const StopFlags& flags, int64_t update);

 private:
  const Ranks& ranks_;
  Stragglers stragglers_;
  fs::path output_;
};

}  // namespace trireme
