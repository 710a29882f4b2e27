#include "plan/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <queue>

#include "base/wording.h"
#include "job/job_file.h"

namespace trireme {
namespace {

constexpr size_t kMostAdvice = 5;
constexpr size_t kMostLevers = 4;
constexpr int kMostTries = 2000;

// One change. Its cost is a judgement: first what takes a little speed, then much speed, then precision, then
// more hardware, and last what changes the data.
struct Lever {
  std::string key;
  std::string value;
  int cost;
};

std::vector<Lever> levers_for(const Job& job, const Workload& workload, const Cluster& cluster) {
  std::vector<Lever> levers;
  const auto offer = [&](bool useful, std::string key, const auto& value, int cost) {
    if (useful) levers.push_back({std::move(key), fmt::format("{}", value), cost});
  };
  const auto& parallel = job.parallel;
  offer(job.train.microbatch_tokens.has_value(), "train.microbatch_tokens", "auto", 1);
  offer(parallel.recompute == Recompute::kNone, "parallel.recompute", "selective", 1);
  offer(parallel.shard_group > 0, "parallel.shard_group", "all", 2);
  for (int zero = 1; zero <= 3; ++zero) offer(parallel.zero.value_or(3) < zero, "parallel.zero", zero, zero);
  offer(parallel.recompute.value_or(Recompute::kFull) != Recompute::kFull, "parallel.recompute", "full", 5);
  offer(job.train.precision == DType::kF32 && cluster.device.fast_bf16, "train.precision", "bf16", 9);

  offer(parallel.offload != Offload::kNone, "parallel.offload", "none", 1);
  offer(!cluster.on_cpus() && parallel.offload != Offload::kOptimizer, "parallel.offload", "optimizer", 7);
  offer(!cluster.on_cpus() && parallel.offload != Offload::kAll, "parallel.offload", "all", 8);
  for (const int degree : tensor_degrees(workload.architecture)) {
    offer(!cluster.on_cpus() && degree > parallel.tensor && degree <= cluster.ranks_per_node, "parallel.tensor", degree,
          5 + degree / 4);
  }
  offer(!cluster.on_cpus(), "parallel.pipeline", 2 * parallel.pipeline, 6);

  offer(workload.trains && job.optimizer.state_dtype == DType::kF32, "optimizer.state_dtype", "bf16", 10);
  offer(workload.trains && job.train.gradient_dtype == DType::kF32, "train.gradient_dtype", "bf16", 11);
  offer(workload.trains && job.train.master_dtype == DType::kF32, "train.master_dtype", "bf16", 12);

  // More nodes like the present ones.
  for (int doublings = 1; doublings <= 6; ++doublings)
    offer(true, "ranks", cluster.ranks << doublings, 12 + 8 * doublings);
  for (int halvings = 1; halvings <= 4; ++halvings) {
    const int64_t length = workload.batch.longest_sample >> halvings;
    offer(length >= std::max<int64_t>(256, workload.longest_whole_row), "data.max_length", length, 24 + 8 * halvings);
  }
  std::ranges::stable_sort(levers, {}, &Lever::cost);
  return levers;
}

std::optional<Advice> try_levers(const std::vector<Lever>& levers, const std::vector<size_t>& chosen, Job job,
                                 Workload workload, Cluster cluster) {
  Advice advice;
  for (const size_t index : chosen) {
    const Lever& lever = levers[index];
    if (lever.key == "ranks") {
      advice.ranks = cluster.ranks = std::stoi(lever.value);
      continue;
    }
    advice.overrides.push_back(lever.key + "=" + lever.value);
    apply_override(job, advice.overrides.back());
    if (lever.key == "data.max_length") workload.max_length = workload.batch.longest_sample = *job.data.max_length;
    advice.changes_training |= lever.value == "bf16" || lever.key == "data.max_length";
  }
  if (!can_fit(job, workload, cluster)) return std::nullopt;
  const Footprint footprint = resolve(job, workload, cluster).footprint;
  advice.device_peak = footprint.device_peak;
  advice.node_peak = footprint.node_peak;
  if (advice.ranks > 0) advice.ranks_per_node = cluster.ranks_per_node;
  return advice;
}

}  // namespace

std::string Advice::text() const {
  std::vector<std::string> words = overrides;
  if (ranks > 0)
    words.push_back(fmt::format("{}on {} ranks, {} per host", words.empty() ? "" : "and ", ranks, ranks_per_node));
  return fmt::format("{}", fmt::join(words, " "));
}

std::vector<Advice> advise(const Job& job, const Workload& workload, const Cluster& cluster) {
  // Sets of levers, as rising indices, come off the queue in the order of their total cost. Each set leads to
  // two dearer ones: with its last lever replaced by the next, and with the next added.
  const std::vector<Lever> levers = levers_for(job, workload, cluster);
  using Entry = std::pair<int, std::vector<size_t>>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  queue.push({levers.front().cost, {0}});

  std::vector<Advice> found;
  std::vector<std::vector<std::string>> found_keys;
  for (int tries = 0; !queue.empty() && found.size() < kMostAdvice && tries < kMostTries;) {
    const auto [cost, chosen] = Entry(queue.top());
    queue.pop();
    if (const size_t next = chosen.back() + 1; next < levers.size()) {
      Entry added{cost + levers[next].cost, chosen};
      Entry replaced{added.first - levers[chosen.back()].cost, chosen};
      added.second.push_back(next);
      replaced.second.back() = next;
      if (chosen.size() < kMostLevers) queue.push(std::move(added));
      queue.push(std::move(replaced));
    }

    std::vector<std::string> keys;
    for (const size_t index : chosen) keys.push_back(levers[index].key);
    std::ranges::sort(keys);
    const bool repeats_a_key = std::ranges::adjacent_find(keys) != keys.end();
    const auto is_part = [&](const std::vector<std::string>& earlier) { return std::ranges::includes(keys, earlier); };
    if (repeats_a_key || std::ranges::any_of(found_keys, is_part)) continue;

    ++tries;
    if (auto advice = try_levers(levers, chosen, job, workload, cluster)) {
      found.push_back(std::move(*advice));
      found_keys.push_back(std::move(keys));
    }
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
