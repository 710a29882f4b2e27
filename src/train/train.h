#pragma once

#include <chrono>
#include <string>

#include "supervise/ranks.h"
#include "train/observer.h"

namespace trireme {

enum class Overwrite {
  kNever,
  kUnlessUnfinished,  // an unfinished run of the same job resumes, if it can
  kAlways,
};

struct TrainOptions {
  Overwrite overwrite = Overwrite::kNever;
  std::chrono::steady_clock::time_point launched = std::chrono::steady_clock::now();
  bool profile = false;
};

struct TrainResult {
  Ending ending;       // it finished, or stopped and saved
  std::string status;  // status.json, on rank 0
};

// Runs the job on all ranks, from where an earlier run of it stopped. Nothing is written, and nothing large
// allocated, until every input has been checked and the job is known to fit. From then on status.json tells how the
// run ended, also when this throws a SharedError; for any other failure, the watchdog writes it.
TrainResult train(const Job& job, const TrainOptions& options, const Ranks& ranks, const Observer& observer);

}  // namespace trireme
