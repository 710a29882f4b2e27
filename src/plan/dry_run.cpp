#include "plan/dry_run.h"

#include <algorithm>

#include "base/threads.h"
#include "plan/model_flops.h"

namespace trireme {

const char* const kCostModel =
    "the busiest rank's matmuls at half the device's peak, stretched by the pipeline's bubble; plus tensor, expert and "
    "host traffic at full link speed; plus data-parallel and pipeline traffic as far as it outlasts the matmuls";

namespace {

constexpr double kShareOfPeak = 0.5;

// Each rank packs the whole batch and lists its groups, so tracing them all would take quadratic time.
constexpr int kMostTracedRanks = 256;

struct RankWork {
  double flops = 0;
  int64_t microbatches = 0;
  double bubble = 0;
  Traffic traffic;
  RankRecord record;
};

// A rank's share of each block's FLOPs that the trace does not count. Attention has two matmuls forward and five
// backward.
std::vector<double> mixing_flops_by_block(const StepSettings& settings, std::span<const Sample> batch) {
  const double passes = settings.recompute >= Recompute::kFull ? 4.5 : 3.5;
  std::vector<double> flops;
  for (const BlockSpec& block : settings.architecture.blocks)
    flops.push_back(passes * mixing_flops(block, batch) / (settings.layout.tensor * settings.layout.data()));
  return flops;
}

RankWork run_rank(const StepSettings& settings, std::span<const Sample> batch, int rank,
                  std::span<const double> mixing) {
  TracedRank traced(settings, rank);
  traced.step.update(batch, 0, 0);
  const Placement& placement = traced.step.placement();
  const Mesh& mesh = placement.mesh();
  RankWork work{.flops = traced.device.flops(),
                .microbatches = traced.step.passes().microbatches(),
                .bubble = traced.step.passes().schedule().bubble(),
                .traffic = {.tensor = traced_bytes_sent(mesh.tensor()),
                            .pipeline = traced_bytes_sent(mesh.pipeline()) + traced_bytes_sent(mesh.pipeline_ends()),
                            .shards = traced_bytes_sent(mesh.shards()),
                            .replicas = traced_bytes_sent(mesh.replicas()),
                            .host = static_cast<double>(traced.device.bytes_to_and_from_host())},
                .record = traced.record};
  if (const Mesh& experts = mesh.experts(); &experts != &mesh) {
    work.traffic.experts = traced_bytes_sent(experts.tensor());
    work.traffic.shards += traced_bytes_sent(experts.shards());
    work.traffic.replicas += traced_bytes_sent(experts.replicas());
  }
  for (const BlockRange& range : placement.ranges()) {
    for (const double flops : mixing.subspan(range.first, range.count)) work.flops += flops;
  }
  return work;
}

std::vector<RankWork> run_ranks(const StepSettings& settings, std::span<const Sample> batch,
                                std::span<const int> ranks) {
  const std::vector<double> mixing = mixing_flops_by_block(settings, batch);
  std::vector<RankWork> works(ranks.size());
  parallel_for(std::ssize(works), 1, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) works[i] = run_rank(settings, batch, ranks[i], mixing);
  });
  return works;
}

// Whole copies of the model, spread evenly from the first data-parallel rank, which gets the longest sample, to the
// last.
std::vector<int> ranks_to_trace(const Layout& layout) {
  const int copies = std::min(layout.data(), std::max(2, kMostTracedRanks / (layout.tensor * layout.pipeline)));
  std::vector<int> ranks;
  for (int stage = 0; stage < layout.pipeline; ++stage) {
    for (int copy = 0; copy < copies; ++copy) {
      const int data_rank = copy * (layout.data() - 1) / std::max(1, copies - 1);
      for (int part = 0; part < layout.tensor; ++part)
        ranks.push_back((stage * layout.data() + data_rank) * layout.tensor + part);
    }
  }
  return ranks;
}

double seconds_for(double flops, const StepSettings& settings, const Cluster& cluster) {
  return flops / (kShareOfPeak * cluster.device.peak_flops(settings.dtypes.compute));
}

double estimate_seconds(const DryRun& r, const StepSettings& settings, const Cluster& cluster) {
  const DeviceProfile& device = cluster.device;
  const MeshShape mesh = settings.layout.mesh();
  // A group leaves the node if the run of ranks that it spans does not divide one.
  const auto link = [&](int span) {
    return cluster.nodes() == 1 || cluster.ranks_per_node % span == 0 ? device.node_bandwidth
                                                                      : device.network_bandwidth;
  };
  const double matmuls = seconds_for(r.busiest_flops, settings, cluster) / (1 - r.bubble);
  const double hidden = r.traffic.shards / link(mesh.tensor * mesh.shards) +
                        r.traffic.replicas / link(mesh.tensor * mesh.data()) + r.traffic.pipeline / link(mesh.ranks());
  return std::max(matmuls, hidden) + r.traffic.tensor / link(mesh.tensor) +
         r.traffic.experts / link(mesh.tensor * mesh.expert) + r.traffic.host / device.host_bandwidth;
}

DryRun sum_up(const std::vector<RankWork>& works, const StepSettings& settings, std::span<const Sample> batch,
              const Cluster& cluster) {
  DryRun r{.samples = std::ssize(batch),
           .tokens = tokens_in(batch),
           .microbatches = works[0].microbatches,
           .traced_ranks = static_cast<int>(works.size()),
           .bubble = works[0].bubble};
  for (const RankWork& work : works) {
    r.flops += work.flops * cluster.ranks / static_cast<double>(works.size());
    r.busiest_flops = std::max(r.busiest_flops, work.flops);
    for (const auto kind : {&Traffic::tensor, &Traffic::experts, &Traffic::pipeline, &Traffic::shards,
                            &Traffic::replicas, &Traffic::host}) {
      r.traffic.*kind = std::max(r.traffic.*kind, work.traffic.*kind);
    }
  }
  if (cluster.device.has_rates()) r.seconds = estimate_seconds(r, settings, cluster);
  return r;
}

}  // namespace

DryRun full_dry_run(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster) {
  const std::vector<int> ranks = ranks_to_trace(settings.layout);
  const std::vector<RankWork> works = run_ranks(settings, batch, ranks);
  std::vector<RankRecord> records(cluster.ranks);
  for (size_t i = 0; i < ranks.size(); ++i) records[ranks[i]] = works[i].record;
  if (const auto mismatch = find_mismatch(records)) {
    throw RunError("", "the ranks would not agree on their collectives: " + *mismatch,
                   "this is a bug in Trireme; please report it with the job file, and use another layout meanwhile");
  }
  return sum_up(works, settings, batch, cluster);
}

DryRun brief_dry_run(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster) {
  std::vector<int> ranks;
  for (int rank = 0; rank < cluster.ranks; rank += cluster.ranks / settings.layout.pipeline) ranks.push_back(rank);
  return sum_up(run_ranks(settings, batch, ranks), settings, batch, cluster);
}

double least_seconds(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster) {
  return seconds_for(ModelFlops(settings.architecture).of(batch) / cluster.ranks, settings, cluster);
}

int64_t checkpoint_bytes(const StepSettings& settings) {
  const ParameterTable table(settings.architecture, 1);
  int64_t bytes = 0;
  for (const Parameter* parameter : table.parameters()) {
    if (!parameter->trains) continue;
    bytes += parameter->size() * (size_of(table[parameter->unit].dtype(settings.dtypes.master)) +
                                  settings.moments() * size_of(settings.dtypes.optimizer));
  }
  return bytes;
}

}  // namespace trireme
