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

// The MPI library that ranks are to use if their launcher lets them. None if TCP is to carry their messages: as
// $TRIREME_TRANSPORT says, or else for a GPU job, whose tensors go through NCCL, and where there is no module.
std::optional<MpiLibrary> preferred_mpi(bool for_gpus);

struct JoinOptions {
  bool for_gpus = false;
  fs::path output;  // as for control::venue_for
  // As for control::Attendee.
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
