#include "parallel/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/wording.h"

namespace trireme {
namespace {

std::vector<int> divisors_of(int number) {
  std::vector<int> divisors;
  for (int i = 1; i <= number; ++i) {
    if (number % i == 0) divisors.push_back(i);
  }
  return divisors;
}

std::string choices(const std::vector<int>& numbers) {
  std::vector<std::string> names;
  names.reserve(numbers.size());
  for (const int number : numbers) names.push_back(std::to_string(number));
  return list_of(names, "or");
}

// Pairs that fit both the model and the ranks.
std::string workable_pairs(const Layout& layout, const Architecture& architecture) {
  std::vector<std::string> pairs;
  for (const int tensor : tensor_degrees(architecture)) {
    if (layout.ranks % tensor != 0) continue;
    for (const int pipeline : divisors_of(layout.ranks / tensor)) {
      if (pipeline <= architecture.depth()) pairs.push_back(fmt::format("{} x {}", tensor, pipeline));
    }
  }
  return list_of(pairs, "or", 24);
}

void check_expert_degree(const Layout& layout, const Architecture& architecture) {
  std::vector<int> degrees = expert_degrees(architecture, layout.tensor);
  const bool suits_model = std::ranges::count(degrees, layout.expert) > 0;
  if (suits_model && layout.data() % layout.expert == 0) return;
  if (architecture.experts() == 0) {
    throw InputError("parallel.expert", fmt::format("it is {}, and this model has no experts", layout.expert),
                     "set parallel.expert to 1");
  }
  if (!suits_model) {
    throw InputError("parallel.expert",
                     fmt::format("parallel.expert {} x parallel.tensor {} does not divide the {} experts",
                                 layout.expert, layout.tensor, architecture.experts()),
                     "set parallel.expert to " + choices(degrees));
  }
  std::erase_if(degrees, [&](int degree) { return layout.data() % degree != 0; });
  throw InputError(
      "parallel.expert",
      fmt::format("{} does not divide the {}", layout.expert, count_of(layout.data(), "data-parallel rank")),
      fmt::format("start a multiple of {0} ranks (--ranks {0}), or set parallel.expert to {1}",
                  layout.expert * layout.tensor * layout.pipeline, choices(degrees)));
}

}  // namespace

MeshShape Layout::mesh() const {
  const int shards = zero == 0 ? 1 : (shard_group > 0 ? shard_group : data());
  return {.tensor = tensor, .shards = shards, .replicas = data() / shards, .stages = pipeline, .expert = expert};
}

std::vector<int> tensor_degrees(const Architecture& architecture) {
  constexpr int kMostRanks = 1024;
  std::vector<int> degrees;
  for (int degree = 1; degree <= kMostRanks; ++degree) {
    const bool all_have_ids = (degree - 1) * divide_up(architecture.vocabulary, degree) < architecture.vocabulary;
    const auto splits = [&](const BlockSpec& block) { return block.splits_over(degree); };
    if (all_have_ids && std::ranges::all_of(architecture.blocks, splits)) degrees.push_back(degree);
  }
  return degrees;
}

std::vector<int> expert_degrees(const Architecture& architecture, int tensor) {
  return divisors_of(std::max(1, static_cast<int>(architecture.experts()) / tensor));
}

void check_layout(const Layout& layout, const Architecture& architecture) {
  if (const auto degrees = tensor_degrees(architecture); std::ranges::count(degrees, layout.tensor) == 0) {
    std::vector<std::string> sizes;
    for (const auto& [name, value] : architecture.block_sizes()) sizes.push_back(fmt::format("{} {}", name, value));
    sizes.push_back(fmt::format("vocabulary {}", architecture.vocabulary));
    throw InputError("parallel.tensor",
                     fmt::format("{} ranks cannot split this model between them: {}", layout.tensor, list_of(sizes)),
                     "set parallel.tensor to " + choices(degrees));
  }
  if (int64_t{layout.pipeline} * layout.interleave > architecture.depth()) {
    throw InputError(
        "parallel.pipeline",
        fmt::format("{} stages with parallel.interleave {} need {} blocks, and the model has {}", layout.pipeline,
                    layout.interleave, int64_t{layout.pipeline} * layout.interleave, architecture.depth()),
        fmt::format("keep parallel.pipeline x parallel.interleave at {} or below", architecture.depth()));
  }
  if (layout.interleave > 1 && layout.pipeline == 1) {
    throw InputError("parallel.interleave",
                     fmt::format("{} needs a pipeline, and parallel.pipeline is 1", layout.interleave),
                     "set parallel.interleave to 1, or parallel.pipeline to 2 or more");
  }
  if (const int group = layout.tensor * layout.pipeline; layout.ranks % group != 0) {
    throw InputError("",
                     fmt::format("parallel.tensor {} x parallel.pipeline {} does not divide {}", layout.tensor,
                                 layout.pipeline, count_of(layout.ranks, "rank")),
                     fmt::format("start a multiple of {0} ranks (--ranks {0}), or set tensor x pipeline to {1}", group,
                                 workable_pairs(layout, architecture)));
  }
  check_expert_degree(layout, architecture);
  if (layout.shard_group > 0 && layout.data() % layout.shard_group != 0) {
    throw InputError(
        "parallel.shard_group",
        fmt::format("{} does not divide the {}", layout.shard_group, count_of(layout.data(), "data-parallel rank")),
        "set parallel.shard_group to " + choices(divisors_of(layout.data())));
  }
  if (layout.shard_group > 1 && layout.zero == 0) {
    throw InputError("parallel.shard_group",
                     fmt::format("{} asks for sharding, but parallel.zero is 0", layout.shard_group),
                     "set parallel.zero to 1, 2 or 3, or remove parallel.shard_group");
  }
}

std::vector<BlockRange> split_blocks(const Architecture& architecture, const Layout& layout) {
  const Architecture& a = architecture;
  // The weights that a token has gone through by the start of each block.
  std::vector<double> weights_before = {0};
  for (const BlockSpec& block : a.blocks)
    weights_before.push_back(weights_before.back() + block.weights_per_token(a.width));
  const double per_block = weights_before.back() / static_cast<double>(a.depth());
  const double share_of_targets = a.classifier ? 0 : (a.head.fills_masks ? 0.15 : 1);  // at the usual rate of masking
  const double head_cost = share_of_targets * static_cast<double>(a.vocabulary * a.width) / per_block;

  // Costs are in average blocks, and every range starts with one. The embedding computes little, but takes memory on
  // the stage that also keeps the most activations, so it counts for up to half a block.
  std::vector<BlockRange> ranges(static_cast<size_t>(layout.pipeline) * layout.interleave, {.count = 1});
  std::vector<double> range_cost(ranges.size(), 1);
  range_cost.front() += std::min(head_cost, 0.5);
  range_cost.back() += head_cost;
  std::vector<double> stage_cost(layout.pipeline);
  for (size_t i = 0; i < ranges.size(); ++i) stage_cost[i % layout.pipeline] += range_cost[i];

  for (int64_t left = a.depth() - std::ssize(ranges); left > 0; --left) {
    const size_t stage = std::ranges::min_element(stage_cost) - stage_cost.begin();
    size_t cheapest = stage;
    for (size_t i = stage; i < ranges.size(); i += layout.pipeline) {
      if (range_cost[i] < range_cost[cheapest]) cheapest = i;
    }
    ++ranges[cheapest].count;
    ++range_cost[cheapest];
    ++stage_cost[stage];
  }

  // Where blocks differ, each border moves to the one that is nearest to its share of the cost.
  int64_t first = 0;
  double share = 0;
  for (auto later = std::ssize(ranges) - 1; BlockRange & range : ranges) {
    share += static_cast<double>(range.count) * per_block;
    int64_t end = first + 1;
    while (end < a.depth() - later && std::midpoint(weights_before[end], weights_before[end + 1]) < share) ++end;
    range = {first, end - first};
    first = end;
    --later;
  }
  return ranges;
}

}  // namespace trireme
