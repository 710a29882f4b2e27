#pragma once

#include "supervise/failure_detector.h"

namespace trireme {

// The detector's finding in words: the rank, its host, its update, and what the others were doing. `own_rank` is the
// rank in which the detector lives, if any, since a detector that hears nobody else may itself be the one cut off.
Ending verdict_of(const FailureDetector& detector, std::optional<int> own_rank);

// For a run that has been asked to stop, and would be killed before it had saved. Nothing if none has been asked.
std::optional<Ending> verdict_if_killed_now(const FailureDetector& detector);

int64_t updates_done(const FailureDetector& detector);

}  // namespace trireme
