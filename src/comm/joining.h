#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/files.h"
#include "comm/launcher.h"
#include "comm/mpi/mpi_library.h"
#include "comm/transport.h"

namespace trireme {

// The MPI library whose launcher is to start the ranks of `--ranks`. Those launchers listen on every interface, and
// Open MPI's cannot be told otherwise, so there is none unless $TRIREME_TRANSPORT is mpi.
std::optional<MpiLibrary> mpi_for_local_launch();

// If all ranks are on this host, has NCCL listen on loopback, unless the user names an interface. Call it before the
// process has a second thread.
void keep_local_ranks_on_loopback();

struct JoinOptions {
  bool for_gpus = false;
  fs::path output;  // as for control::rendezvous_for
  // As for control::ClientOptions.
  double patience = 0;
  std::function<void()> while_waiting = [] {};
};

struct Joined {
  std::unique_ptr<Transport> transport;
  std::string library;  // "Open MPI 4.1" or "TCP"
};

// Connects this process to the launcher's other ranks.
Joined join_ranks(const Launcher& launcher, const JoinOptions& options);

}  // namespace trireme
