#pragma once

#include "plan/footprint.h"

namespace trireme {

// A job made ready for one cluster.
struct Resolution {
  Job job;  // with a value for every `auto` that planning decides
  StepSettings settings;
  Footprint footprint;
};

// Gives each `auto` the fastest value with which the job fits, on a GPU with a margin; if there is none, the value that
// takes least memory.
// A layout that cannot work is an InputError. Both `plan` and `train` get their settings from here.
Resolution resolve(const Job& job, const Workload& workload, const Cluster& cluster);

DType resolve_precision(const Job& job, bool fast_bf16);

void warn_of_idle_ranks(const StepSettings& settings);

// Whether `resolve` would give a job that fits. It is much quicker, and false for a layout that cannot work.
bool can_fit(const Job& job, const Workload& workload, const Cluster& cluster);

}  // namespace trireme
