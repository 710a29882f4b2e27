#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/wording.h"
#include "cli/plan_view.h"

namespace trireme {
namespace {

constexpr int kWidth = 48;

// Letters tell the parts apart where there is no colour.
struct Part {
  const char* name;
  char letter;
  int colour;
};
constexpr std::array<Part, 5> kParts = {{{"weights", 'W', 34},
                                         {"gradients", 'G', 36},
                                         {"optimizer", 'O', 35},
                                         {"activations", 'A', 32},
                                         {"the rest", '+', 33}}};

struct Bar {
  std::string label;
  std::array<int64_t, kParts.size()> bytes{};
  int64_t capacity = 0;

  void add(const MemoryUse& arena) {
    constexpr std::array kShown = {Use::kWeights, Use::kGradients, Use::kOptimizer, Use::kActivations};
    for (size_t i = 0; i < kShown.size(); ++i) bytes[i] += arena[kShown[i]];
  }
  int64_t total() const { return std::accumulate(bytes.begin(), bytes.end(), int64_t{0}); }
};

std::string cells(const Part& part, int64_t count, bool in_colour) {
  std::string text;
  for (int64_t i = 0; i < count; ++i) text += in_colour ? "█" : std::string(1, part.letter);
  return in_colour && count > 0 ? fmt::format("\x1b[{}m{}\x1b[0m", part.colour, text) : text;
}

// A line marks the capacity, wherever it falls.
std::string draw(const Bar& bar, bool in_colour) {
  const auto longest = static_cast<double>(std::max<int64_t>({bar.total(), bar.capacity, 1}));
  const auto column = [&](int64_t bytes) -> int64_t {
    return std::llround(kWidth * static_cast<double>(bytes) / longest);
  };
  const int64_t limit = column(bar.capacity);
  std::string within;
  std::string beyond;
  int64_t sum = 0;
  for (size_t i = 0; i < kParts.size(); sum += bar.bytes[i++]) {
    const int64_t first = column(sum);
    const int64_t last = column(sum + bar.bytes[i]);
    within += cells(kParts[i], std::min(last, limit) - first, in_colour);
    beyond += cells(kParts[i], last - std::max(first, limit), in_colour);
  }
  within += std::string(std::max<int64_t>(limit - column(sum), 0), '.');
  return fmt::format("{:<12}{}|{} {:.0f}%\n", bar.label, within, beyond,
                     100 * static_cast<double>(sum) / static_cast<double>(std::max<int64_t>(bar.capacity, 1)));
}

Bar fullest_node(const Plan& plan) {
  const Footprint& footprint = plan.resolution.footprint;
  const Cluster& cluster = plan.cluster;
  Bar fullest;
  for (int first = 0; first < cluster.ranks; first += cluster.ranks_per_node) {
    Bar node{.label = "Node", .capacity = cluster.host_memory};
    int64_t bytes = 0;
    for (int rank = first; rank < std::min(cluster.ranks, first + cluster.ranks_per_node); ++rank) {
      node.add(footprint.of_rank(rank).host_arena);
      if (cluster.on_cpus()) node.add(footprint.of_rank(rank).device_arena);
      bytes += footprint.of_rank(rank).host_bytes;
    }
    node.bytes.back() = bytes - node.total();
    if (bytes > fullest.total()) fullest = node;
  }
  return fullest;
}

}  // namespace

std::string memory_bars(const Plan& plan, bool in_colour) {
  const std::vector<RankFootprint>& stages = plan.resolution.footprint.stages;
  std::string text;
  for (size_t stage = 0; stage < stages.size() && !plan.cluster.on_cpus(); ++stage) {
    Bar bar{.label = stages.size() > 1 ? fmt::format("Stage {}", stage) : "Device",
            .capacity = plan.cluster.device.memory_bytes};
    bar.add(stages[stage].device_arena);
    bar.bytes.back() = stages[stage].device_bytes - bar.total();
    text += draw(bar, in_colour);
  }
  text += draw(fullest_node(plan), in_colour) + std::string(10, ' ');
  for (const Part& part : kParts) text += fmt::format("  {} {}", cells(part, 1, in_colour), part.name);
  return text + "\n\n";
}

}  // namespace trireme
