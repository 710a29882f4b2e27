#include "cli/plan_command.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/machine.h"
#include "base/threads.h"
#include "base/wording.h"
#include "cli/load_job.h"
#include "cli/plan_view.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "job/job_file.h"
#include "job/model_description.h"
#include "job/value.h"
#include "plan/usable_gpus.h"

namespace trireme {
namespace {

int64_t bytes_in(const std::string& text, const char* option) {
  const auto bytes = parse_bytes(text);
  if (!bytes)
    throw InputError(option, fmt::format("'{}' is not an amount of memory", shorten(text)),
                     "write it as 80GiB, 640GB or 1.1TB");
  return *bytes;
}

// This machine's CPU, as each of `sharers` ranks would have it.
DeviceProfile local_profile(int sharers) {
  const int threads = thread_count();
  set_thread_count(default_thread_count(sharers));
  const DeviceInfo info = make_cpu_device()->info();
  set_thread_count(threads);
  return profile_of(info);
}

// What `train` would take here, unless the options describe other machines.
std::optional<Cluster> local_gpus(const Arguments& arguments, Job job) {
  if (!arguments.plan.device.empty() || job.train.device == DeviceKind::kCpu) return std::nullopt;
  job.train.device.reset();  // a plan for cuda needs no GPU
  const std::vector<cuda::GpuFacts> gpus = find_usable_gpus(job).gpus;
  if (gpus.empty()) return std::nullopt;
  const cuda::GpuFacts& gpu = gpus.front();
  const MemoryLimit host = available_memory();
  Cluster cluster{.device = gpu_profile(gpu.name, gpu.memory_bytes, cuda_attention_backend(gpu.architecture)),
                  .host_memory = host.bytes,
                  .host_memory_source = host.source};
  cluster.device.ranks_per_node = static_cast<int>(gpus.size());
  return cluster;
}

Cluster named_cluster(const Arguments& arguments, const Job& job) {
  const auto& options = arguments.plan;
  const bool wants_gpu = job.train.device == DeviceKind::kCuda || (!job.train.device && !options.device_memory.empty());
  DeviceProfile device = find_profile(options.device.empty() ? (wants_gpu ? "h100" : "cpu") : options.device);
  const MemoryLimit host = device.kind == DeviceKind::kCpu
                               ? available_memory()
                               : MemoryLimit{int64_t{1} << 40, "assumed; set --host-memory"};
  return {.device = std::move(device), .host_memory = host.bytes, .host_memory_source = host.source};
}

Cluster cluster_for(const Arguments& arguments, const Job& job) {
  const auto& options = arguments.plan;
  const std::optional<Cluster> local = local_gpus(arguments, job);
  Cluster cluster = local ? *local : named_cluster(arguments, job);
  if (job.train.device && *job.train.device != cluster.device.kind) {
    throw InputError(job.place_of("train.device"), fmt::format("it does not match --device {}", cluster.device.name),
                     fmt::format("change --device, or add train.device={}", cluster.on_cpus() ? "cpu" : "cuda"));
  }
  cluster.ranks = arguments.ranks > 0
                      ? arguments.ranks
                      : static_cast<int>(std::min<int64_t>(
                            job.parallel.tensor * job.parallel.pipeline * job.parallel.expert, 1 << 16));
  const int usual = cluster.on_cpus() ? cluster.ranks : cluster.device.ranks_per_node;
  cluster.ranks_per_node = options.ranks_per_node > 0 ? options.ranks_per_node : usual;

  if (cluster.on_cpus()) {
    if (!options.device_memory.empty())
      throw InputError("--device-memory", "a CPU has none of its own", "use --host-memory");
    cluster.device = local_profile(std::min(cluster.ranks, cluster.ranks_per_node));
  } else if (!options.device_memory.empty()) {
    cluster.device.memory_bytes = bytes_in(options.device_memory, "--device-memory");
  }
  if (!options.host_memory.empty()) {
    cluster.host_memory = bytes_in(options.host_memory, "--host-memory");
    cluster.host_memory_source = "--host-memory";
  }
  return cluster;
}

}  // namespace

void run_plan(const Arguments& arguments, Console& console) {
  const Job job = load_job(arguments, arguments.ranks);
  require_keys(job, {"model.source"});
  const Cluster cluster = cluster_for(arguments, job);
  Inputs inputs(job, console.observer().download, Inputs::Use::kPlan);
  const PlanningData data(job, inputs);
  console.clear_progress();
  log_what_trains(inputs.architecture());

  if (arguments.plan.search) {
    const std::vector<RankedLayout> layouts = search_layouts(job, data.workload, data.batch, cluster);
    print(arguments.json ? search_as_json(layouts) : search_as_text(layouts, cluster));
    if (!layouts.empty()) return;
    Job automatic = job;
    automatic.parallel = {};
    throw does_not_fit(resolve(automatic, data.workload, cluster).footprint, advise(automatic, data.workload, cluster),
                       cluster);
  }

  Plan plan{job, cluster, data.assumed, resolve(job, data.workload, cluster)};
  warn_of_idle_ranks(plan.resolution.settings);
  plan.dry_run = full_dry_run(plan.resolution.settings, data.batch, cluster);
  const bool fits = plan.resolution.footprint.fits();
  plan.updates = data.updates;
  if (fits) {
    plan.faster = much_faster_layout(job, data.workload, data.batch, cluster, {plan.resolution, plan.dry_run});
  } else {
    plan.advice = advise(job, data.workload, cluster);
  }
  const bool draws = is_capable_terminal(STDOUT_FILENO);
  print(arguments.json ? plan_as_json(plan)
                       : plan_as_text(plan, draws ? memory_bars(plan, may_colour(STDOUT_FILENO)) : ""));
  if (!fits) throw does_not_fit(plan.resolution.footprint, plan.advice, cluster);
}

}  // namespace trireme
