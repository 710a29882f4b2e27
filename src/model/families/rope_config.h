#pragma once

// Rope in config.json. Transformers 4 has a key for theta and `rope_scaling`; 5 has `rope_parameters`.

#include <span>
#include <string_view>

#include "base/json.h"
#include "model/rope.h"

namespace trireme {

// Where a family keeps one set of rope's settings, and what it makes of them.
struct RopeKeys {
  enum class Rules {
    kUsual,
    kPhi,        // `partial_rotary_factor` counts, and "su" and "yarn" mean LongRoPE
    kMinistral,  // `llama_4_scaling_beta` counts, and the default is YaRN
    kGptOss,     // the default is YaRN
    kQwen35,     // `partial_rotary_factor` counts, and is a quarter by default
    kGemma4,
    kGemma4Sliding,  // the default is proportional
  };

  double default_theta = 1e4;
  Rules rules = Rules::kUsual;
  const char* layer_type = nullptr;  // its key within `rope_parameters`, if layers differ
  const char* theta = "rope_theta";
  bool is_scaled = true;  // `rope_scaling` applies to it
};

Rope read_rope(const Json& config, const RopeKeys& keys, int64_t head_size, int64_t default_positions);

// Each of these writes a family's settings to `config` in both spellings, so that Transformers 4 and 5 compute the
// same. The first takes them from `source`.
void copy_rope(std::span<const RopeKeys> family, const nlohmann::json& source, nlohmann::json& config);
// The second takes those of `source` after `changes`, which may use either spelling. It returns false, and writes
// nothing, if they leave rope alone.
bool change_rope(std::span<const RopeKeys> family, const nlohmann::json& source, const nlohmann::json& changes,
                 nlohmann::json& config);

}  // namespace trireme
