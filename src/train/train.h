#pragma once

#include <chrono>

#include "train/observer.h"
#include "train/ranks.h"
#include "train/run_folder.h"

namespace trireme {

struct TrainOptions {
  bool overwrite = false;
  std::chrono::steady_clock::time_point launched = std::chrono::steady_clock::now();
};

// Runs the job on all ranks. Nothing is written, and nothing large allocated, until every input has been checked
// and the job is known to fit. From then on status.json tells how the run ended, also when this throws.
RunStatus train(const Job& job, const TrainOptions& options, const Ranks& ranks, const Observer& observer);

}  // namespace trireme
