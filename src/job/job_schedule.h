#pragma once

#include "job/job.h"

namespace trireme {

// The job's schedule, with its durations worked out. A warm-up longer than the run is worth a warning.
Schedule make_schedule(const Job& job, const SampleSet& train);

}  // namespace trireme
