#pragma once

#include <vector>

#include "comm/trace/trace_collectives.h"
#include "device/trace/trace_device.h"
#include "plan/cluster.h"
#include "plan/workload.h"
#include "step/step.h"

namespace trireme {

// One rank's real Step, on the trace back ends.
struct TracedRank {
  TracedRank(const StepSettings& settings, int rank);

  TraceDevice device;
  TraceDevice host;
  Arena device_arena{device, Arena::kUnlimited};
  Arena host_arena{host, Arena::kUnlimited, Place::kHost};
  RankRecord record;
  std::unique_ptr<Collectives> world;
  Step step;
};

struct RankFootprint {
  MemoryUse device_arena;
  MemoryUse host_arena;
  int64_t files = 0;  // host buffers for loading and saving
  int64_t checkpoint_copy = 0;
  int64_t data = 0;
  int64_t device_allowance = 0;
  int64_t host_allowance = 0;

  // With the allowances. On a CPU, everything is host memory.
  int64_t device_bytes = 0;
  int64_t host_bytes = 0;
};

// A job's memory. Ranks of one pipeline stage all take the same.
struct Footprint {
  std::vector<RankFootprint> stages;
  int ranks_per_stage = 1;
  int64_t device_peak = 0;
  int64_t node_peak = 0;
  bool fits_devices = true;
  bool fits_nodes = true;

  const RankFootprint& of_rank(int rank) const { return stages[rank / ranks_per_stage]; }
  bool fits() const { return fits_devices && fits_nodes; }
};

// `job` says how checkpoints are saved.
Footprint measure_footprint(const Job& job, const StepSettings& settings, const Workload& workload,
                            const Cluster& cluster);

// "needs 93.1 GiB on a device, which has 79.0 GiB".
std::string describe_shortfall(const Footprint& footprint, const Cluster& cluster);

}  // namespace trireme
