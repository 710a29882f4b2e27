#include "train/plan_here.h"

#include <algorithm>
#include <sstream>

#include "base/log.h"
#include "base/wording.h"
#include "diagnose/self_test.h"
#include "plan/advice.h"
#include "train/job_identity.h"

namespace trireme {
namespace {

std::string describe(const Architecture& a) {
  return fmt::format("{}, {} parameters ({} of width {}, {} token ids)", a.family,
                     format_count(ParameterTable(a, 1).parameter_count()), count_of(a.depth(), "block"), a.width,
                     format_count(a.vocabulary));
}

// Every rank must come to the same settings, so all plan for the weakest of them.
DeviceInfo weakest_device(const Device& device, const Ranks& ranks) {
  DeviceInfo weakest = device.info();
  const auto own =
      fmt::format("{:d} {:d} {} {} {} {}", weakest.attention == AttentionBackend::kCudnn, weakest.fast_bf16,
                  weakest.threads, weakest.workspace_bytes, weakest.memory_bytes, weakest.free_bytes);
  for (const std::string& text : ranks.world().exchange(own)) {
    DeviceInfo other;
    bool has_cudnn = false;
    std::istringstream(text) >> has_cudnn >> other.fast_bf16 >> other.threads >> other.workspace_bytes >>
        other.memory_bytes >> other.free_bytes;
    if (has_cudnn) weakest.attention = AttentionBackend::kCudnn;
    weakest.fast_bf16 &= other.fast_bf16;
    weakest.threads = std::min(weakest.threads, other.threads);
    weakest.workspace_bytes = std::max(weakest.workspace_bytes, other.workspace_bytes);
    weakest.memory_bytes = std::min(weakest.memory_bytes, other.memory_bytes);
    weakest.free_bytes = std::min(weakest.free_bytes, other.free_bytes);
  }
  return weakest;
}

void log_plan(const Resolution& resolution, const Cluster& cluster, const RankDevice& on) {
  const Footprint& footprint = resolution.footprint;
  log::info("model: {}", describe(resolution.settings.architecture));
  log::info("device: {}{}", on.device().info().description, cluster.ranks > 1 ? "; " + on.ranks_description() : "");
  if (!on.why_no_gpu().empty()) log::info("no GPU is used: {}", on.why_no_gpu());
  if (!cluster.on_cpus()) {
    log::info("GPU memory: {} planned, of {} free", format_bytes(footprint.device_peak),
              format_bytes(cluster.device.memory_bytes));
  }
  log::info("memory: {} planned, of {} ({})", format_bytes(footprint.node_peak), format_bytes(cluster.host_memory),
            cluster.host_memory_source);
}

std::vector<Setting> facts_about(const Job& job, const RunInputs& run_inputs) {
  std::vector<Setting> facts = settings_of(job);
  std::erase_if(facts, [](const Setting& setting) { return names_a_place(setting.key); });
  for (const auto& [what, value] : run_inputs.fingerprints()) facts.push_back({what, value});
  return facts;
}

Cluster cluster_now(const RankDevice& on, const Ranks& ranks) {
  const MemoryLimit memory = ranks.least_memory();
  return {profile_of(weakest_device(on.device(), ranks)),
          ranks.size(),
          ranks.most_on_a_host(),
          memory.bytes,
          memory.source,
          /*has_its_communicators=*/true};
}

// Throws if the job does not fit.
Resolution resolve_to_fit(const Job& job, const Workload& workload, const Cluster& cluster, const Ranks& ranks) {
  Resolution resolution;
  ranks.together([&] { resolution = resolve(job, workload, cluster); });
  if (!resolution.footprint.fits()) {
    ranks.on_leader([&] { throw does_not_fit(resolution.footprint, advise(job, workload, cluster), cluster); });
  }
  return resolution;
}

void test_gpu(const Resolution& resolution, const RankDevice& on, const Ranks& ranks) {
  const std::string identity =
      fmt::format("{}; {}; deterministic {}; Trireme {}", on.gpu()->name, on.device().info().libraries,
                  *resolution.job.train.deterministic, version());
  ranks.together([&] { require_tested_device(on.device(), identity, resolution.settings); });
}

}  // namespace

Resolution plan_here(const Job& job, const RunInputs& run_inputs, RankDevice& on, const Ranks& ranks,
                     const std::optional<Job>& preferred) {
  const Workload& workload = run_inputs.workload;
  if (ranks.size() > 1) ranks.agree(facts_about(job, run_inputs));

  Cluster cluster = cluster_now(on, ranks);
  const auto choose = [&]() -> const Job& {
    return preferred && can_fit(*preferred, workload, cluster) ? *preferred : job;
  };
  Resolution resolution = resolve_to_fit(choose(), workload, cluster, ranks);

  if (on.gpu()) {
    // NCCL and the libraries' kernels take memory as they are first used, so the plan that counts is made after that.
    on.connect(resolution.settings.layout.mesh());
    if (workload.trains) test_gpu(resolution, on, ranks);
    cluster = cluster_now(on, ranks);
    resolution = resolve_to_fit(choose(), workload, cluster, ranks);
    while (const std::optional<Ending> failure =
               on.reserve(resolution.footprint.of_rank(ranks.rank()).device_arena.total())) {
      if (failure->status != ExitStatus::kDoesNotFit) throw SharedError(*failure);
      // The driver may call free what it has just refused, as when that lies in pieces.
      cluster = cluster_now(on, ranks);
      cluster.device.memory_bytes = std::min(cluster.device.memory_bytes, resolution.footprint.device_peak - 1);
      ranks.together([&] { resolution = resolve(choose(), workload, cluster); });
      if (!resolution.footprint.fits()) throw SharedError(*failure);
      log::warning("{}; planning again for less", failure->cause);
    }
  }

  if (preferred && &choose() == &job)
    log::warning("the earlier run's memory settings do not fit here, so they are chosen again");
  log_plan(resolution, cluster, on);
  if (workload.trains) warn_of_idle_ranks(resolution.settings);
  return resolution;
}

}  // namespace trireme
