#pragma once

#include <optional>
#include <span>

#include "plan/footprint.h"

namespace trireme {

// Bytes that a rank sends in one update.
struct Traffic {
  double tensor = 0;
  double experts = 0;  // under expert parallelism; without it, tokens cross in the tensor group
  double pipeline = 0;
  double shards = 0;
  double replicas = 0;
  double host = 0;  // between device and host, both ways
};

// What one update does, from running it on the trace back ends.
struct DryRun {
  int64_t samples = 0;
  int64_t tokens = 0;
  int64_t microbatches = 0;  // per rank
  int traced_ranks = 0;
  double flops = 0;          // of all ranks, recomputation included
  double busiest_flops = 0;  // of one rank
  double bubble = 0;
  Traffic traffic;                // of the rank that sends most, per kind
  std::optional<double> seconds;  // by kCostModel, if the device has rates
};

extern const char* const kCostModel;

// Runs every rank, or of a large cluster a sample of whole pipelines, and throws if their collectives do not match.
DryRun full_dry_run(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster);

// Runs one rank of each pipeline stage, and takes the others to be like it.
DryRun brief_dry_run(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster);

// What no layout can beat by kCostModel: the update with no recomputation, bubble or traffic.
double least_seconds(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster);

// Master weights and optimizer state, as logical tensors.
int64_t checkpoint_bytes(const StepSettings& settings);

}  // namespace trireme
