#pragma once

#include <chrono>
#include <optional>

#include "train/faults/stragglers.h"
#include "train/ranks.h"

namespace trireme {

// What no rank may decide alone, because signals, clocks and disks differ between them. They vote between updates,
// so all act at the same one; and a vote cannot end once a rank is dead.
class Council {
 public:
  struct Ballot {
    bool evaluation_is_due = false;  // by the clock; for this and the next three, rank 0's counts
    bool save_is_due = false;
    bool time_is_short = false;
    bool has_seen_enough = false;
    bool save_can_advance = true;  // if it can on all
    Stragglers::Work work;         // of the update, if one has just ended
  };

  struct Decision : Ballot {
    int signal = 0;  // that any rank has had
    int signalled_rank = 0;
  };

  Council(const Ranks& ranks, int ranks_per_stage, fs::path output)
      : ranks_(ranks), stragglers_(ranks.size(), ranks_per_stage), output_(std::move(output)) {}

  // Also names a rank that has stayed slow.
  Decision vote(const Ballot& ballot, int64_t update);

 private:
  const Ranks& ranks_;
  Stragglers stragglers_;
  fs::path output_;
};

}  // namespace trireme
