#pragma once

#include "train/faults/judge.h"

namespace trireme {

// The judge's finding in words: the rank, its host, its update, and what the others were doing. `own_rank` is the
// rank in which the judge lives, if any, since a judge that hears nobody else may itself be the one cut off.
Ending verdict_of(const Judge& judge, std::optional<int> own_rank);

// For a run that has been asked to stop, and would be killed before it had saved. Nothing if none has been asked.
std::optional<Ending> verdict_if_killed_now(const Judge& judge);

int64_t updates_done(const Judge& judge);

}  // namespace trireme
