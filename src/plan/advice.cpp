#include "plan/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "base/wording.h"
#include "job/job_file.h"

namespace trireme {
namespace {

constexpr size_t kMostAdvice = 5;

// What a remedy gives up besides speed, as bits, in the order in which remedies are listed.
enum Price : unsigned { kSpeed = 0, kPrecision = 1, kFullTraining = 2, kHardware = 4, kLength = 8 };
constexpr unsigned kAllPrices = 15;

// A key whose values each take no more memory than the one before.
struct Lever {
  Price price;
  std::string key;
  std::vector<std::string> values;
  size_t pulled = values.size();  // 0 leaves the job's own value
};

// Those that are given up most gladly come first.
std::vector<Lever> levers_for(const Job& job, const Workload& workload, const Cluster& cluster) {
  std::vector<Lever> levers;
  const auto offer = [&](bool useful, Price price, const std::string& key, const auto& value) {
    if (!useful) return;
    if (levers.empty() || levers.back().key != key) levers.push_back({price, key, {}});
    levers.back().values.push_back(fmt::format("{}", value));
    ++levers.back().pulled;
  };
  const auto& parallel = job.parallel;
  offer(job.train.microbatch_tokens.has_value(), kSpeed, "train.microbatch_tokens", "auto");
  offer(parallel.shard_group > 0, kSpeed, "parallel.shard_group", "all");
  for (int zero = 1; zero <= 3; ++zero) offer(parallel.zero.value_or(3) < zero, kSpeed, "parallel.zero", zero);
  offer(parallel.recompute == Recompute::kNone, kSpeed, "parallel.recompute", "selective");
  offer(parallel.recompute.value_or(Recompute::kFull) < Recompute::kFull, kSpeed, "parallel.recompute", "full");
  offer(!cluster.on_cpus() && parallel.recompute.value_or(Recompute::kOffload) < Recompute::kOffload, kSpeed,
        "parallel.recompute", "offload");

  const bool may_compute_in_bf16 = cluster.device.fast_bf16 || job.train.precision == DType::kBF16;
  offer(job.train.precision == DType::kF32 && may_compute_in_bf16, kPrecision, "train.precision", "bf16");
  if (workload.trains) {
    offer(job.optimizer.state_dtype == DType::kF32, kPrecision, "optimizer.state_dtype", "bf16");
    offer(job.train.gradient_dtype == DType::kF32, kPrecision, "train.gradient_dtype", "bf16");
    // Matmuls in fp32 would need a copy of bf16 master weights.
    offer(job.train.master_dtype == DType::kF32 && may_compute_in_bf16, kPrecision, "train.master_dtype", "bf16");
    // Adapters need trained weights under them, and could have all their targets frozen.
    const bool may_adapt = job.model.pretrained && job.model.freeze.empty();
    offer(may_adapt && !job.model.lora, kFullTraining, "model.lora.rank", 16);
    const Quantization& quantization = workload.architecture.quantization;
    offer(may_adapt && (!quantization || !quantization.stays_packed || quantization.format.bits > 4),
          job.model.lora ? kPrecision : kFullTraining, "model.quantize", "nf4");
  }

  // More nodes like the present ones.
  for (int doublings = 1; doublings <= 6; ++doublings) offer(true, kHardware, "ranks", cluster.ranks << doublings);
  for (int halvings = 1; halvings <= 4; ++halvings) {
    const int64_t length = workload.batch.longest_sample >> halvings;
    offer(length >= std::max<int64_t>(256, workload.longest_whole_row), kLength, "data.max_length", length);
  }
  return levers;
}

// Offload and model parallelism move memory elsewhere, so more of them may fit worse, and each mix is tried.
struct Arrangement {
  std::vector<std::string> overrides;
  int cost = 0;  // a judgement of the speed that it takes
};

// Cheapest first, which is the job's own.
std::vector<Arrangement> arrangements_for(const Job& job, const Workload& workload, const Cluster& cluster) {
  std::vector<Arrangement> all(1);
  const auto offer = [&](bool useful, const std::string& key, const auto& value, int cost) {
    for (size_t i = 0, count = all.size(); useful && i < count; ++i) {
      if (!all[i].overrides.empty() && all[i].overrides.back().starts_with(key)) continue;
      all.push_back(Arrangement(all[i]));
      all.back().overrides.push_back(fmt::format("{}={}", key, value));
      all.back().cost += cost;
    }
  };
  const auto& parallel = job.parallel;
  const bool on_gpus = !cluster.on_cpus();
  for (const int degree : tensor_degrees(workload.architecture))
    offer(on_gpus && degree > parallel.tensor && degree <= cluster.ranks_per_node, "parallel.tensor", degree,
          5 + degree / 4);
  for (const int degree : expert_degrees(workload.architecture, static_cast<int>(parallel.tensor)))
    offer(degree > parallel.expert && degree <= cluster.ranks_per_node, "parallel.expert", degree, 2);
  offer(on_gpus, "parallel.pipeline", 2 * parallel.pipeline, 6);
  offer(parallel.offload != Offload::kNone, "parallel.offload", "none", 1);
  offer(on_gpus && parallel.offload != Offload::kOptimizer, "parallel.offload", "optimizer", 7);
  offer(on_gpus && parallel.offload != Offload::kAll, "parallel.offload", "all", 8);
  std::ranges::stable_sort(all, {}, &Arrangement::cost);
  return all;
}

// A job with a remedy applied.
struct Trial {
  Job job;
  Workload workload;
  Cluster cluster;
  Advice advice;
  unsigned prices = kSpeed;

  bool fits() const { return can_fit(job, workload, cluster); }
};

Trial changed(Trial trial, const Arrangement& arrangement, const std::vector<Lever>& levers) {
  Advice& advice = trial.advice;
  advice.overrides = arrangement.overrides;
  for (const Lever& lever : levers) {
    if (lever.pulled == 0) continue;
    const std::string& value = lever.values[lever.pulled - 1];
    trial.prices |= lever.price;
    if (lever.price == kHardware) {
      advice.ranks = trial.cluster.ranks = std::stoi(value);
      advice.ranks_per_node = std::min(advice.ranks, trial.cluster.ranks_per_node);
    } else {
      advice.overrides.push_back(lever.key + "=" + value);
    }
  }
  for (const std::string& override : advice.overrides) apply_override(trial.job, override);
  if ((trial.prices & kFullTraining) != 0) trial.workload.architecture.lora = trial.job.model.lora;
  if (std::ranges::count(advice.overrides, "model.quantize=nf4") > 0 && trial.job.model.lora)
    trial.workload.architecture.quantization = {kNf4};
  if ((trial.prices & kLength) != 0)
    trial.workload.max_length = trial.workload.batch.longest_sample = *trial.job.data.max_length;
  advice.changes_training = (trial.prices & ~kHardware) != 0;
  return trial;
}

// Pulls all the levers as far as they go, and then eases each, the dearest first, for as long as the job still fits.
std::optional<Trial> mildest_remedy(const Trial& asked, std::span<const Arrangement> arrangements,
                                    std::vector<Lever> levers) {
  const auto fits = [&](const Arrangement& arrangement) { return changed(asked, arrangement, levers).fits(); };
  const auto arrangement = std::ranges::find_if(arrangements, fits);
  if (arrangement == arrangements.end()) return std::nullopt;
  for (auto lever = levers.rbegin(); lever != levers.rend(); ++lever) {
    lever->pulled = 0;
    while (lever->pulled < lever->values.size() && !fits(*arrangement)) ++lever->pulled;
  }
  return changed(asked, *arrangement, levers);
}

}  // namespace

std::string Advice::text() const {
  std::vector<std::string> words = overrides;
  if (ranks > 0)
    words.push_back(fmt::format("{}on {} ranks, {} per host", words.empty() ? "" : "and ", ranks, ranks_per_node));
  return fmt::format("{}", fmt::join(words, " "));
}

std::vector<Advice> advise(const Job& job, const Workload& workload, const Cluster& cluster) {
  const std::vector<Lever> levers = levers_for(job, workload, cluster);
  const std::vector<Arrangement> arrangements = arrangements_for(job, workload, cluster);
  std::vector<unsigned> mixes(kAllPrices + 1);
  std::iota(mixes.begin(), mixes.end(), 0);
  std::ranges::stable_sort(mixes, {}, [](unsigned prices) { return std::popcount(prices); });

  std::vector<Advice> found;
  std::vector<unsigned> enough;
  for (const unsigned prices : mixes) {
    if (found.size() == kMostAdvice) break;
    if (std::ranges::any_of(enough, [&](unsigned fewer) { return (fewer & ~prices) == 0; })) continue;
    std::vector<Lever> allowed = levers;
    std::erase_if(allowed, [&](const Lever& lever) { return (lever.price & ~prices) != 0; });
    std::optional<Trial> trial = mildest_remedy({job, workload, cluster}, arrangements, std::move(allowed));
    if (!trial || trial->prices != prices) continue;  // a remedy that needs less is listed already
    if (prices != kSpeed) enough.push_back(prices);
    const Footprint footprint = resolve(trial->job, trial->workload, trial->cluster).footprint;
    trial->advice.device_peak = footprint.device_peak;
    trial->advice.node_peak = footprint.node_peak;
    found.push_back(std::move(trial->advice));
  }
  return found;
}

MemoryError does_not_fit(const Footprint& footprint, const std::vector<Advice>& advice, const Cluster& cluster) {
  std::string remedy =
      advice.empty() ? "use a smaller model, or machines with more memory" : "each of these fits, cheapest first:";
  for (const Advice& each : advice) {
    remedy += fmt::format("\n  {}  ({}{} per host{})", each.text(),
                          cluster.on_cpus() ? "" : format_bytes(each.device_peak) + " per device, ",
                          format_bytes(each.node_peak), each.changes_training ? "; changes the result" : "");
  }
  return {"", "the job does not fit: it " + describe_shortfall(footprint, cluster), remedy};
}

}  // namespace trireme
