#include "plan/rehearsal.h"

#include <algorithm>

#include "base/threads.h"
#include "plan/model_flops.h"

namespace trireme {

const char* const kCostModel =
    "the busiest rank's products at half the device's peak, stretched by the pipeline's bubble; plus tensor and host "
    "traffic at full link speed; plus data-parallel and pipeline traffic as far as it outlasts the products";

namespace {

constexpr double kShareOfPeak = 0.5;

struct RankWork {
  double flops = 0;
  int64_t microbatches = 0;
  double bubble = 0;
  Traffic traffic;
  RankRecord record;
};

// Attention on the average block: two products forward and five backward.
double attention_flops(const StepSettings& settings, std::span<const Sample> batch) {
  const Architecture& a = settings.architecture;
  double pairs = 0;
  for (int64_t block = 0; block < a.blocks; ++block) pairs += attended_pairs(a, block, batch);
  return (settings.recompute == Recompute::kFull ? 9 : 7) * 2 * pairs / static_cast<double>(a.blocks) *
         static_cast<double>(a.heads * a.head_size);
}

RankWork run_rank(const StepSettings& settings, std::span<const Sample> batch, int rank, double attention_per_block) {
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
  for (const BlockRange& range : placement.ranges())
    work.flops += attention_per_block * static_cast<double>(range.count);
  return work;
}

// Runs the ranks 0, `stride`, 2 * `stride`, ...
std::vector<RankWork> run_ranks(const StepSettings& settings, std::span<const Sample> batch, int stride) {
  const Layout& layout = settings.layout;
  const double attention_per_block = attention_flops(settings, batch) / (layout.tensor * layout.data());
  std::vector<RankWork> works(layout.ranks / stride);
  parallel_for(std::ssize(works), 1, [&](int64_t first, int64_t last) {
    for (auto i = static_cast<int>(first); i < last; ++i)
      works[i] = run_rank(settings, batch, i * stride, attention_per_block);
  });
  return works;
}

double estimate_seconds(const Rehearsal& r, const StepSettings& settings, const Cluster& cluster) {
  const DeviceProfile& device = cluster.device;
  const MeshShape mesh = settings.layout.mesh();
  // A group leaves the node if the run of ranks that it spans does not divide one.
  const auto link = [&](int span) {
    return cluster.nodes() == 1 || cluster.ranks_per_node % span == 0 ? device.node_bandwidth
                                                                      : device.network_bandwidth;
  };
  const double peak = settings.dtypes.compute == DType::kBF16 ? device.bf16_flops : device.fp32_flops;
  const double products = r.busiest_flops / (kShareOfPeak * peak) / (1 - r.bubble);
  const double hidden = r.traffic.shards / link(mesh.tensor * mesh.shards) +
                        r.traffic.replicas / link(mesh.tensor * mesh.data()) + r.traffic.pipeline / link(mesh.ranks());
  return std::max(products, hidden) + r.traffic.tensor / link(mesh.tensor) + r.traffic.host / device.host_bandwidth;
}

Rehearsal sum_up(const std::vector<RankWork>& works, const StepSettings& settings, std::span<const Sample> batch,
                 const Cluster& cluster) {
  Rehearsal r{.samples = std::ssize(batch),
              .tokens = tokens_in(batch),
              .microbatches = works[0].microbatches,
              .bubble = works[0].bubble};
  for (const RankWork& work : works) {
    r.flops += work.flops * cluster.ranks / static_cast<double>(works.size());
    r.busiest_flops = std::max(r.busiest_flops, work.flops);
    for (const auto kind :
         {&Traffic::tensor, &Traffic::pipeline, &Traffic::shards, &Traffic::replicas, &Traffic::host}) {
      r.traffic.*kind = std::max(r.traffic.*kind, work.traffic.*kind);
    }
  }
  r.seconds = estimate_seconds(r, settings, cluster);
  return r;
}

}  // namespace

Rehearsal rehearse(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster) {
  const std::vector<RankWork> works = run_ranks(settings, batch, 1);
  std::vector<RankRecord> records;
  records.reserve(works.size());
  for (const RankWork& work : works) records.push_back(work.record);
  if (const auto mismatch = find_mismatch(records)) {
    throw RunError("", "the ranks would not agree on their collectives: " + *mismatch,
                   "this is a bug in Trireme; please report it with the job file, and use another layout meanwhile");
  }
  return sum_up(works, settings, batch, cluster);
}

Rehearsal rehearse_briefly(const StepSettings& settings, std::span<const Sample> batch, const Cluster& cluster) {
  return sum_up(run_ranks(settings, batch, cluster.ranks / settings.layout.pipeline), settings, batch, cluster);
}

int64_t checkpoint_bytes(const StepSettings& settings) {
  return ParameterTable(settings.architecture, 1).trained_count() *
         (size_of(settings.dtypes.master) + settings.moments() * size_of(settings.dtypes.optimizer));
}

}  // namespace trireme
