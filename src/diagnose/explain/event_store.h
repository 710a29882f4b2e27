#pragma once

#include <cstdint>
#include <unordered_map>

#include "diagnose/explain/findings.h"
#include "diagnose/explain/signature_matcher.h"

namespace trireme::diagnose {

// Adds events to one stream in bounded memory. Of a message that is repeated between two steps it keeps the first few
// from each rank, and it forgets what the run left far behind.
class EventStore {
 public:
  EventStore(Findings& findings, Stream& stream) : findings_(findings), stream_(stream) {}

  // Whether this match is still worth an event.
  bool admits(const Match& match, const Who& who);
  void add(Event&& event);

 private:
  struct Tally {
    int64_t steps = -1;
    int count = 0;
  };

  void forget_old_events();

  Findings& findings_;
  Stream& stream_;
  std::unordered_map<int64_t, Tally> tallies_;  // by pattern and rank
};

}  // namespace trireme::diagnose
