#include "plan/search.h"

#include <algorithm>

#include "job/job_file.h"

namespace trireme {
namespace {

constexpr int kMostStages = 16;

// For one shape of the mesh: the least sharding that fits, full sharding, and sharding within a node. Offload
// is slower than any of those, so it is tried only where none fits.
void add_fitting(Job job, const Workload& workload, const Cluster& cluster, std::vector<Job>& jobs) {
  const int64_t data_ranks = cluster.ranks / (job.parallel.tensor * job.parallel.pipeline);
  const int64_t on_a_node = cluster.ranks_per_node / job.parallel.tensor;
  for (const Offload offload : {Offload::kNone, Offload::kOptimizer, Offload::kAll}) {
    job.parallel.offload = offload;
    if (!can_fit(job, workload, cluster)) continue;
    jobs.push_back(job);
    if (data_ranks == 1) return;
    job.parallel.zero = 3;
    jobs.push_back(job);
    job.parallel.shard_group = on_a_node;
    if (on_a_node > 1 && on_a_node < data_ranks && can_fit(job, workload, cluster)) jobs.push_back(job);
    return;
  }
}

}  // namespace

std::vector<std::string> RankedLayout::overrides() const {
  std::vector<std::string> words;
  for (const Setting& setting : settings_of(resolution.job)) {
    if (setting.key.starts_with("parallel.") || setting.key == "train.microbatch_tokens")
      words.push_back(setting.key + "=" + setting.value);
  }
  return words;
}

std::vector<RankedLayout> search_layouts(const Job& job, const Workload& workload, std::span<const Sample> batch,
                                         const Cluster& cluster) {
  std::vector<Job> jobs;
  Job variant = job;
  variant.train.microbatch_tokens = std::nullopt;
  for (const int tensor : tensor_degrees(workload.architecture)) {
    for (int pipeline = 1; pipeline <= kMostStages; ++pipeline) {
      if (cluster.ranks % (tensor * pipeline) != 0) continue;
      for (int interleave = 1; interleave <= (pipeline > 1 ? 4 : 1); interleave *= 2) {
        variant.parallel = {.tensor = tensor, .pipeline = pipeline, .interleave = interleave};
        add_fitting(variant, workload, cluster, jobs);
      }
    }
  }

  std::vector<RankedLayout> layouts;
  for (const Job& each : jobs) {
    RankedLayout layout{resolve(each, workload, cluster)};
    if (!layouts.empty() && layouts.back().overrides() == layout.overrides()) continue;
    layout.rehearsal = rehearse_briefly(layout.resolution.settings, batch, cluster);
    layouts.push_back(std::move(layout));
  }
  std::ranges::stable_sort(layouts, {}, [](const RankedLayout& layout) { return layout.rehearsal.seconds; });
  return layouts;
}

}  // namespace trireme
