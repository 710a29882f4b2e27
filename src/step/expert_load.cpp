#include "step/expert_load.h"

#include <algorithm>
#include <numeric>

namespace trireme {

ExpertLoad summarise_expert_load(std::span<const double> tokens, int64_t experts) {
  double busiest = 0;
  int64_t idle = 0;
  int64_t all = 0;
  for (; !tokens.empty(); tokens = tokens.subspan(experts)) {
    const std::span<const double> block = tokens.first(experts);
    const double sum = std::reduce(block.begin(), block.end());
    if (sum == 0) continue;
    busiest = std::max(busiest, std::ranges::max(block) * static_cast<double>(experts) / sum);
    idle += std::ranges::count(block, 0.0);
    all += experts;
  }
  return {busiest, static_cast<double>(idle) / static_cast<double>(all)};
}

}  // namespace trireme
