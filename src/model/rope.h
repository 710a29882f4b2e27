#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/json.h"

namespace trireme {

// Rotary positions, with any scaling already applied.
struct Rope {
  std::vector<double> frequencies;  // radians per position, for each pair of features
  double amplitude = 1;             // multiplies the sines and cosines
  int64_t max_positions = 0;
  double dynamic_factor = 0;  // of a scaling that starts past `max_positions`; 0 for none

  // op::Rope's table for the first `positions`. Angles are worked out in fp64, whatever the model's precision.
  std::vector<float> table(int64_t positions) const;
  bool operator==(const Rope&) const = default;
};

// Reads `rope_theta` and `rope_scaling`, or the `rope_parameters` that Transformers 5 writes in their place.
Rope read_rope(const Json& config, int64_t head_size, int64_t default_positions);

// A config's rope settings in one form, whichever way it spells them: Transformers 5's `rope_parameters`, with
// `rope_type` and `rope_theta` filled in.
nlohmann::json rope_parameters_of(const nlohmann::json& config);
// The same, after `changes` to the config, which may use either spelling. Nothing if they leave rope alone.
std::optional<nlohmann::json> changed_rope_parameters(const nlohmann::json& config, const nlohmann::json& changes);
// Writes them in both spellings, so that Transformers 4 and 5 compute the same.
void set_rope_parameters(nlohmann::json& config, const nlohmann::json& parameters);

}  // namespace trireme
