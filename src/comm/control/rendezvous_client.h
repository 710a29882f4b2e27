#pragma once

#include <functional>
#include <map>

#include "comm/control/link.h"
#include "comm/control/rendezvous.h"

namespace trireme::control {

struct ClientOptions {
  int rank = 0;
  int ranks = 1;
  double patience = 0;  // in seconds, or 0 for no limit
  // Called often while it waits. It may throw, to give up.
  std::function<void()> while_waiting = [] {};
};

// Brings the ranks of a launch together with no MPI, and returns a link to each other rank, on which nothing is in
// transit. Throws a RunError that names the ranks that did not come, or left.
std::map<int, Link> connect_ranks(const Rendezvous& rendezvous, const ClientOptions& self);

}  // namespace trireme::control
