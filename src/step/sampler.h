#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/random.h"

namespace trireme {

struct SamplingSettings {
  double temperature = 0.8;  // 0 always takes the likeliest token
  double top_p = 0.95;       // draws from the fewest likeliest tokens that together reach this probability
  uint64_t seed = 17;
};

class Sampler {
 public:
  explicit Sampler(const SamplingSettings& settings) : settings_(settings), random_(settings.seed, "sampling") {}

  // Logits that are not all finite are a RunError.
  int32_t next(std::span<const float> logits);

 private:
  SamplingSettings settings_;
  RandomStream random_;
  uint64_t draws_ = 0;
  std::vector<std::pair<double, int32_t>> candidates_;  // weight and id
};

}  // namespace trireme
