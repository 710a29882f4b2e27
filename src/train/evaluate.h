#pragma once

#include "step/step.h"
#include "train/observer.h"
#include "train/ranks.h"

namespace trireme {

// Scores the job's model on data.eval, with no memory for training and nothing written.
Score evaluate(const Job& job, const Ranks& ranks, const Observer& observer);

}  // namespace trireme
