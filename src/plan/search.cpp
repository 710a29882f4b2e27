#include "plan/search.h"

#include <algorithm>

#include "job/job_file.h"

namespace trireme {
namespace {

struct Reach {
  int stages;
  int interleave;
};
constexpr Reach kFullSearch{16, 4};
constexpr Reach kQuickSearch{4, 1};  // every stage is traced, so deep pipelines are most of a search's time
constexpr double kMuchFaster = 1.3;  // times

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

std::vector<RankedLayout> search(const Reach& reach, const Job& job, const Workload& workload,
                                 std::span<const Sample> batch, const Cluster& cluster) {
  std::vector<Job> jobs;
  Job variant = job;
  variant.train.microbatch_tokens = std::nullopt;
  for (const int tensor : tensor_degrees(workload.architecture)) {
    for (int pipeline = 1; pipeline <= reach.stages; ++pipeline) {
      if (cluster.ranks % (tensor * pipeline) != 0) continue;
      for (int interleave = 1; interleave <= (pipeline > 1 ? reach.interleave : 1); interleave *= 2) {
        for (const int expert : expert_degrees(workload.architecture, tensor)) {
          // The tokens of a whole expert group cross in every block, which only a node's own links can bear.
          if (cluster.ranks % (tensor * pipeline * expert) != 0 ||
              (expert > 1 && tensor * expert > cluster.ranks_per_node))
            continue;
          variant.parallel = {.tensor = tensor, .pipeline = pipeline, .interleave = interleave, .expert = expert};
          add_fitting(variant, workload, cluster, jobs);
        }
      }
    }
  }

  std::vector<RankedLayout> layouts;
  for (const Job& each : jobs) {
    RankedLayout layout{resolve(each, workload, cluster)};
    if (!layouts.empty() && layouts.back().overrides() == layout.overrides()) continue;
    layout.dry_run = brief_dry_run(layout.resolution.settings, batch, cluster);
    layouts.push_back(std::move(layout));
  }
  std::ranges::stable_sort(layouts, {}, [](const RankedLayout& layout) {
    return layout.dry_run.seconds.value_or(static_cast<double>(layout.resolution.footprint.device_peak));
  });
  return layouts;
}

}  // namespace

std::vector<std::string> RankedLayout::overrides() const {
  std::vector<std::string> words;
  for (const Setting& setting : settings_of(resolution.job)) {
    if (setting.key == "parallel.expert" && resolution.settings.architecture.experts() == 0) continue;
    if (setting.key.starts_with("parallel.") || setting.key == "train.microbatch_tokens")
      words.push_back(setting.key + "=" + setting.value);
  }
  return words;
}

std::vector<RankedLayout> search_layouts(const Job& job, const Workload& workload, std::span<const Sample> batch,
                                         const Cluster& cluster) {
  return search(kFullSearch, job, workload, batch, cluster);
}

std::optional<RankedLayout> much_faster_layout(const Job& job, const Workload& workload, std::span<const Sample> batch,
                                               const Cluster& cluster, const RankedLayout& own) {
  if (!own.dry_run.seconds) return std::nullopt;
  const double to_beat = *own.dry_run.seconds / kMuchFaster;
  if (least_seconds(own.resolution.settings, batch, cluster) > to_beat) return std::nullopt;
  std::vector<RankedLayout> layouts = search(kQuickSearch, job, workload, batch, cluster);
  if (layouts.empty() || layouts.front().dry_run.seconds > to_beat || layouts.front().overrides() == own.overrides())
    return std::nullopt;
  return std::move(layouts.front());
}

}  // namespace trireme
