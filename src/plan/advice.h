#pragma once

#include <string>
#include <vector>

#include "plan/resolve.h"

namespace trireme {

// Changes to a job with which it fits.
struct Advice {
  std::vector<std::string> overrides;  // as key=value
  int ranks = 0;                       // if it takes more of them
  int ranks_per_node = 0;
  bool changes_training = false;  // through bf16 rounding, LoRA, quantisation or shorter samples
  int64_t device_peak = 0;
  int64_t node_peak = 0;

  std::string text() const;
};

// The mildest remedy for each thing that can be given up: speed alone, precision, training every weight, the present
// hardware, and the samples' length. Those that cannot do it alone are combined. Each is checked by planning it.
std::vector<Advice> advise(const Job& job, const Workload& workload, const Cluster& cluster);

// The error for a job that does not fit, with that advice as its remedy.
MemoryError does_not_fit(const Footprint& footprint, const std::vector<Advice>& advice, const Cluster& cluster);

}  // namespace trireme
