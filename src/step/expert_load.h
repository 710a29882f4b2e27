#pragma once

#include <cstdint>
#include <span>

namespace trireme {

// How evenly an update's tokens fell on the experts.
struct ExpertLoad {
  double busiest = 0;  // an expert's tokens over its block's mean: the most in any block
  double idle = 0;     // the share of all experts that got no token
};

// `tokens` is [blocks, experts], with zeros for a block that has none.
ExpertLoad summarise_expert_load(std::span<const double> tokens, int64_t experts);

}  // namespace trireme
