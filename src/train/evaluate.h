#pragma once

#include <string>
#include <utility>
#include <vector>

#include "supervise/ranks.h"
#include "train/evaluator.h"
#include "train/observer.h"

namespace trireme {

struct Evaluation {
  Evaluated total;  // of all sets
  std::vector<std::pair<std::string, Evaluated>> named_sets;
};

// Scores the job's model, or its train.from, on data.eval, in the job's layout.
Evaluation evaluate(const Job& asked, const Ranks& ranks, const Observer& observer);

}  // namespace trireme
