#pragma once

#include <optional>

#include "supervise/run_status.h"
#include "train/engine.h"
#include "train/run_setup.h"

namespace trireme {

// Writes a run's model/, and adapter/ if the job keeps both: from the checkpoint of update `best`, or else from the
// engine's weights. `status` gets that update and its evaluation loss. All ranks call it.
void write_results(RunSetup& setup, Engine& engine, std::optional<int64_t> best, const RunState& last,
                   const Ranks& ranks, RunStatus& status);

}  // namespace trireme
