#pragma once

#include <string>
#include <vector>

#include "plan/rehearsal.h"
#include "plan/resolve.h"

namespace trireme {

struct RankedLayout {
  Resolution resolution;
  Rehearsal rehearsal;

  std::vector<std::string> overrides() const;  // that select it
};

// The layouts with which the job fits the cluster, fastest first by kCostModel. The job's own `parallel` section
// and microbatch size are set aside; its dtypes are kept.
std::vector<RankedLayout> search_layouts(const Job& job, const Workload& workload, std::span<const Sample> batch,
                                         const Cluster& cluster);

}  // namespace trireme
