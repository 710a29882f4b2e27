#pragma once

#include <optional>

#include "plan/resolve.h"
#include "train/rank_device.h"
#include "train/run_inputs.h"

namespace trireme {

// Resolves the job against what the ranks really have, and logs the outcome. Throws a SharedError if the ranks
// differ in job, config or data, or if the job cannot work or does not fit. `preferred` is taken instead if it fits.
// A GPU takes its self-test here if the job trains, and its arena is reserved.
Resolution plan_here(const Job& job, const RunInputs& run_inputs, RankDevice& on, const Ranks& ranks,
                     const std::optional<Job>& preferred = std::nullopt);

}  // namespace trireme
