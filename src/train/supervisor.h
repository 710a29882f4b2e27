#pragma once

#include <span>
#include <string>

#include "base/error.h"

namespace trireme {

// Runs this program with `arguments` as `ranks` ranks on this host, through the MPI library's own launcher, and
// waits for them. The supervisor stays outside MPI, so it outlives any rank, and it decides the exit status: the
// first that a rank reported, or else a RunError.
ExitStatus supervise(int ranks, std::span<const std::string> arguments);

// Tells this rank's supervisor how it ended. Returns false if it has none.
bool report_to_supervisor(ExitStatus status);

}  // namespace trireme
