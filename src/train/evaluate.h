#pragma once

#include <string>
#include <utility>
#include <vector>

#include "step/step.h"
#include "supervise/ranks.h"
#include "train/observer.h"

namespace trireme {

struct Evaluation {
  Score total;  // over the targets of all sets
  std::vector<std::pair<std::string, Score>> named_sets;
};

// Scores the job's model, or its train.from, on data.eval, in the job's layout.
Evaluation evaluate(const Job& asked, const Ranks& ranks, const Observer& observer);

}  // namespace trireme
