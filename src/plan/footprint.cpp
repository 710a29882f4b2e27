#include "plan/footprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/wording.h"

namespace trireme {
namespace {

// An MPI library's own buffers, and those in which our groups add up their sums.
constexpr int64_t kMpiAllowance = int64_t{24} << 20;

// Blocks that a resume keeps of what it has read, which is more than a save holds.
constexpr int64_t kCheckpointBuffers = int64_t{32} << 20;

// Users report 0.5 to 1.6 GB a communicator. Groups of the same ranks share one.
int64_t nccl_allowance(const Layout& layout) {
  constexpr int64_t kPerCommunicator = int64_t{1} << 30;
  if (layout.ranks == 1) return 0;
  const MeshShape mesh = layout.mesh();
  const int pipeline_ends = mesh.stages > 2 ? 2 : 1;
  std::vector sizes = {mesh.tensor, mesh.shards, mesh.replicas, mesh.stages, pipeline_ends};
  if (const MeshShape experts = mesh.for_experts(); mesh.expert > 1)
    sizes.insert(sizes.end(), {experts.tensor, experts.shards, experts.replicas});
  return kPerCommunicator *
         (1 + std::ranges::count_if(sizes, [&](int size) { return size > 1 && size < layout.ranks; }));
}

RankFootprint measure_rank(const Job& job, const StepSettings& settings, const Workload& workload,
                           const Cluster& cluster, int rank) {
  const TracedRank traced(settings, rank);
  RankFootprint footprint{.device_arena = traced.device_arena.used(),
                          .host_arena = traced.host_arena.used(),
                          .files = std::max(TrainingState::kLoadingBytes, traced.step.collector().host_bytes()),
                          .data = workload.data_bytes,
                          .device_allowance = cluster.device.device_allowance,
                          .host_allowance = cluster.device.host_allowance + (cluster.ranks > 1 ? kMpiAllowance : 0)};
  if (!cluster.on_cpus() && !cluster.has_its_communicators)
    footprint.device_allowance += nccl_allowance(settings.layout);
  if (settings.trains) {
    int64_t saved = 0;
    for (const KeptPiece& piece : traced.step.state().pieces_to_save()) saved += piece.values.bytes();
    footprint.files += std::min(kCheckpointBuffers, saved * cluster.ranks);
    if (job.checkpoint.background == true) footprint.checkpoint_copy = saved;
  }
  footprint.host_bytes = footprint.host_arena.total() + footprint.files + footprint.checkpoint_copy + footprint.data +
                         footprint.host_allowance;
  (cluster.on_cpus() ? footprint.host_bytes : footprint.device_bytes) +=
      footprint.device_arena.total() + footprint.device_allowance;
  return footprint;
}

}  // namespace

TracedRank::TracedRank(const StepSettings& settings, int rank)
    : world(make_trace_collectives(rank, settings.layout.ranks, record)),
      step(settings, {device_arena, host_arena}, *world) {}

Footprint measure_footprint(const Job& job, const StepSettings& settings, const Workload& workload,
                            const Cluster& cluster) {
  Footprint footprint{.ranks_per_stage = cluster.ranks / settings.layout.pipeline};
  for (int rank = 0; rank < cluster.ranks; rank += footprint.ranks_per_stage) {
    footprint.stages.push_back(measure_rank(job, settings, workload, cluster, rank));
    footprint.device_peak = std::max(footprint.device_peak, footprint.stages.back().device_bytes);
  }
  int64_t node = 0;
  for (int rank = 0; rank < cluster.ranks; ++rank) {
    node = (rank % cluster.ranks_per_node == 0 ? 0 : node) + footprint.of_rank(rank).host_bytes;
    footprint.node_peak = std::max(footprint.node_peak, node);
  }
  footprint.fits_devices = footprint.device_peak <= cluster.device.memory_bytes;
  footprint.fits_nodes = footprint.node_peak <= cluster.host_memory;
  return footprint;
}

std::string describe_shortfall(const Footprint& footprint, const Cluster& cluster) {
  std::vector<std::string> needs;
  if (!footprint.fits_devices) {
    needs.push_back(fmt::format("{} on a device that has {}", format_bytes(footprint.device_peak),
                                format_bytes(cluster.device.memory_bytes)));
    if (const int64_t taken = cluster.device.taken_bytes; taken > cluster.device.memory_bytes / 20)
      needs.back() += fmt::format(" free (other programs hold {}; see nvidia-smi)", format_bytes(taken));
  }
  if (!footprint.fits_nodes) {
    needs.push_back(fmt::format("{} on a host that has {} ({})", format_bytes(footprint.node_peak),
                                format_bytes(cluster.host_memory), cluster.host_memory_source));
  }
  return "needs " + list_of(needs);
}

}  // namespace trireme
