#pragma once

// Reports to milabench, or to anything else that reads voir's protocol: JSON lines on the descriptor in DATA_FD.

#include "train/observer.h"

namespace trireme::milabench {

// Checks the environment, and notes which process holds the descriptor, since a launcher does not hand it on to the
// ranks. It must come before any file is opened and any rank started.
void claim_descriptor();

// For rank 0. With DATA_FD set, `observer` also reports each update, and stops the run when the harness has enough.
Observer reporting(Observer observer);

}  // namespace trireme::milabench
