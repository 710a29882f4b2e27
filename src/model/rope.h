#pragma once

#include <cstdint>
#include <vector>

#include "base/json.h"

namespace trireme {

// Rotary positions, with any scaling already applied.
struct Rope {
  std::vector<double> frequencies;  // radians per position, for each pair of features
  double amplitude = 1;             // multiplies the sines and cosines
  int64_t max_positions = 0;

  // op::Rope's table for the first `positions`. Angles are worked out in fp64, whatever the model's precision.
  std::vector<float> table(int64_t positions) const;
};

// Reads `rope_theta` and `rope_scaling`, or the `rope_parameters` that Transformers 5 writes in their place.
Rope read_rope(const Json& config, int64_t head_size, int64_t default_positions);

}  // namespace trireme
