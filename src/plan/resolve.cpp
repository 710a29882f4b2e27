#include "plan/resolve.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "base/log.h"
#include "base/wording.h"
#include "plan/decoding.h"

namespace trireme {
namespace {

struct MemorySettings {
  int64_t zero;
  Recompute recompute;
  int64_t microbatch_tokens;

  bool operator==(const MemorySettings&) const = default;
};

// From the largest that is of use, halving down to the longest sample.
std::vector<int64_t> microbatch_sizes(const Job& job, const Workload& workload, const Cluster& cluster,
                                      int64_t data_ranks) {
  const int64_t longest = workload.batch.longest_sample;
  if (job.train.microbatch_tokens) {
    if (*job.train.microbatch_tokens >= longest) return {*job.train.microbatch_tokens};
    throw InputError(job.place_of("train.microbatch_tokens"),
                     fmt::format("{} cannot hold a sample of {} tokens", *job.train.microbatch_tokens, longest),
                     fmt::format("set it to auto or to at least {}, or lower data.max_length", longest));
  }
  // A pipeline needs several microbatches per stage to keep its bubble small.
  const int64_t wanted = data_ranks * (job.parallel.pipeline > 1 ? 4 * job.parallel.pipeline : 1);
  const int64_t useful = round_up(divide_up(workload.most_batch_tokens, wanted), 32);
  const int64_t least = round_up(longest, 32);
  std::vector<int64_t> sizes = {std::max(least, std::min(cluster.device.microbatch_tokens, useful))};
  while (sizes.back() > least) sizes.push_back(std::max(least, round_up(sizes.back() / 2, 32)));
  return sizes;
}

// Fastest first. ZeRO 1 sends no more than ZeRO 0 does, and selective recomputation adds no matmul. ZeRO 2 and 3
// add traffic to every microbatch, though it can be hidden; full recomputation adds a third to the work. Every
// microbatch reads all weights and gradients, so on a GPU halving it costs more than selective recomputation.
std::vector<MemorySettings> fastest_first(std::span<const int64_t> sizes, bool on_cpus) {
  using enum Recompute;
  std::vector<MemorySettings> all;
  for (const int zero : {1, 2, 3}) {
    const auto first = std::ssize(all);
    for (const Recompute recompute : {kNone, kSelective}) {
      for (const int64_t size : sizes) all.push_back({zero, recompute, size});
    }
    if (!on_cpus)
      std::ranges::stable_sort(all.begin() + first, all.end(), std::greater(), &MemorySettings::microbatch_tokens);
  }
  for (const int zero : {1, 2, 3}) {
    for (const int64_t size : sizes) all.push_back({zero, kFull, size});
  }
  if (!on_cpus) all.push_back({3, kOffload, sizes.back()});
  return all;
}

// Those that the job leaves open.
std::vector<MemorySettings> candidates(const Job& job, const Workload& workload, const Cluster& cluster) {
  const int64_t data_ranks = std::max<int64_t>(1, cluster.ranks / (job.parallel.tensor * job.parallel.pipeline));
  // Activations are then most of the memory, and a CPU spends so long on attention that it hardly notices the repeats.
  constexpr int64_t kLongSample = 2048;
  const bool spares_memory = workload.trains && cluster.on_cpus() && workload.batch.longest_sample > kLongSample;
  std::vector<MemorySettings> all;
  for (MemorySettings next : fastest_first(microbatch_sizes(job, workload, cluster, data_ranks), cluster.on_cpus())) {
    if (spares_memory && next.recompute == Recompute::kNone) continue;
    next.zero = job.parallel.zero.value_or(data_ranks > 1 ? next.zero : 0);
    next.recompute = job.parallel.recompute.value_or(next.recompute);
    if (std::ranges::find(all, next) == all.end()) all.push_back(next);
  }
  return all;
}

// Twice the bytes for the largest vocabularies, of which a CPU would otherwise take too few rows for fast matmuls.
HeadChunk head_chunk(const Architecture& architecture, const Cluster& cluster) {
  constexpr int64_t kLargeVocabulary = 196'608;
  HeadChunk chunk = cluster.device.head;
  if (cluster.on_cpus() && architecture.vocabulary > kLargeVocabulary) chunk.logit_bytes *= 2;
  return chunk;
}

Resolution resolve_with(const MemorySettings& memory, Job job, const Workload& workload, const Cluster& cluster) {
  const bool nothing_to_offload = !workload.trains && job.parallel.offload == Offload::kOptimizer;
  const Layout layout{.ranks = cluster.ranks,
                      .tensor = static_cast<int>(job.parallel.tensor),
                      .pipeline = static_cast<int>(job.parallel.pipeline),
                      .interleave = static_cast<int>(job.parallel.interleave),
                      .zero = static_cast<int>(memory.zero),
                      .shard_group = static_cast<int>(job.parallel.shard_group.value_or(0)),
                      .offload = nothing_to_offload ? Offload::kNone : job.parallel.offload,
                      .expert = static_cast<int>(job.parallel.expert),
                      .offloads_tables = memory.recompute == Recompute::kOffload};
  check_layout(layout, workload.architecture);

  if (job.data.max_length != 0) job.data.max_length = workload.max_length;  // 0 is `model`
  job.train.device = cluster.device.kind;
  job.train.precision = resolve_precision(job, cluster.device.fast_bf16);
  job.train.deterministic = job.train.deterministic.value_or(cluster.on_cpus());
  job.train.microbatch_tokens = memory.microbatch_tokens;
  job.parallel.zero = memory.zero;
  job.parallel.shard_group = layout.shard_group;
  job.parallel.recompute = memory.recompute;

  StepSettings settings{
      .architecture = workload.architecture,
      .layout = layout,
      .dtypes = {*job.train.precision, job.train.master_dtype, job.train.gradient_dtype, job.optimizer.state_dtype},
      .recompute = memory.recompute,
      .microbatch_tokens = memory.microbatch_tokens,
      .head = head_chunk(workload.architecture, cluster),
      .attention = *job.train.deterministic ? AttentionBackend::kOwn : cluster.device.attention,
      // Fewer would not fill a GPU. A CPU's cores have to make the transfers themselves, so there nothing is gained.
      .stripe_tokens = cluster.on_cpus() ? 0 : 2048,
      // Up to this depth a GPU's matmul is bound by memory. A CPU's is not, and would pay for the zeros.
      .shared_rank = cluster.on_cpus() ? 0 : 256,
      .batch = workload.batch,
      .trains = workload.trains,
      .loss_group = job.train.loss_group,
      .objective = workload.objective,
      .optimizer = job.optimizer,
      .seed = static_cast<uint64_t>(job.train.seed)};
  if (workload.decoding.texts > 0)
    settings.decoding =
        limit_decoding(workload.decoding, settings, cluster.on_cpus() ? 0 : cluster.device.memory_bytes);
  Footprint footprint = measure_footprint(job, settings, workload, cluster);
  return {std::move(job), std::move(settings), std::move(footprint)};
}

// The libraries' share of a GPU is only an allowance, so `auto` leaves a fiftieth of the memory unplanned.
bool fits_with_margin(const Footprint& footprint, const Cluster& cluster) {
  return footprint.fits() && footprint.device_peak <= cluster.device.memory_bytes - cluster.device.memory_bytes / 50;
}

// On a CPU the copy would take the memory that the model needs, and the writing its cores.
Resolution with_background_saving_resolved(Resolution resolution, const Workload& workload, const Cluster& cluster) {
  Auto<bool>& background = resolution.job.checkpoint.background;
  if (background || !workload.trains) return resolution;
  background = !cluster.on_cpus();
  if (!*background) return resolution;
  const Footprint with_copy = measure_footprint(resolution.job, resolution.settings, workload, cluster);
  background = with_copy.fits();
  if (*background) resolution.footprint = with_copy;
  return resolution;
}

}  // namespace

DType resolve_precision(const Job& job, bool fast_bf16) {
  return job.train.precision.value_or(fast_bf16 ? DType::kBF16 : DType::kF32);
}

Resolution resolve(const Job& job, const Workload& workload, const Cluster& cluster) {
  const std::vector<MemorySettings> all = candidates(job, workload, cluster);
  for (size_t i = 0;; ++i) {
    Resolution resolution = resolve_with(all[i], job, workload, cluster);
    // The last may take more of the host than the one before it.
    if (i + 1 == all.size() && i > 0 && !resolution.footprint.fits_nodes && all[i].recompute == Recompute::kOffload)
      resolution = resolve_with(all[i - 1], job, workload, cluster);
    if (fits_with_margin(resolution.footprint, cluster) || i + 1 == all.size())
      return with_background_saving_resolved(std::move(resolution), workload, cluster);
  }
}

void warn_of_idle_ranks(const StepSettings& settings) {
  if (settings.batch.samples >= settings.layout.data()) return;
  log::warning("a batch has at most {} for {} data-parallel ranks, so some have nothing to do; raise train.batch",
               count_of(settings.batch.samples, "sample"), settings.layout.data());
}

bool can_fit(const Job& job, const Workload& workload, const Cluster& cluster) {
  try {
    const std::vector<MemorySettings> all = candidates(job, workload, cluster);
    const Footprint least = resolve_with(all.back(), job, workload, cluster).footprint;
    if (least.fits_nodes || !least.fits_devices || all.size() == 1) return least.fits();
    return resolve_with(all[all.size() - 2], job, workload, cluster).footprint.fits();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace trireme
