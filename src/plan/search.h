#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/dry_run.h"
#include "plan/resolve.h"

namespace trireme {

struct RankedLayout {
  Resolution resolution;
  DryRun dry_run;

  std::vector<std::string> overrides() const;  // that select it
};

// The layouts with which the job fits the cluster, fastest first by kCostModel, or smallest first on a device without
// rates. The job's own `parallel` section and microbatch size are set aside; its dtypes are kept.
std::vector<RankedLayout> search_layouts(const Job& job, const Workload& workload, std::span<const Sample> batch,
                                         const Cluster& cluster);

// The fastest of those with a short pipeline, if it is much faster than the job's own. It searches only where one
// could be.
std::optional<RankedLayout> much_faster_layout(const Job& job, const Workload& workload, std::span<const Sample> batch,
                                               const Cluster& cluster, const RankedLayout& own);

}  // namespace trireme
