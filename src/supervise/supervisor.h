#pragma once

#include <span>
#include <string>

#include "supervise/watchdog.h"

namespace trireme {

struct Supervision {
  int ranks = 1;
  int restarts = 0;
  bool stops_in_order = false;  // whether the ranks save when signalled; if not, a signal ends them at once
  std::vector<std::string> arguments;
};

// Runs this program as ranks on this host, and is their WatchdogServer. Ranks that are to use MPI are started through
// its own launcher, and others directly. It outlives any rank: it passes signals to the ranks themselves, leaves no
// process behind, has the last word, and decides the exit status.
ExitStatus supervise(Supervision supervision, const Watchdog::Show& show);

}  // namespace trireme
