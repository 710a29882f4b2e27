#pragma once

// What the families with experts share.

#include "model/families/llama.h"

namespace trireme {

// Each size is the first of its keys that the config has, or else its default. With no default it is required.
struct ExpertKeys {
  struct Size {
    std::vector<std::string_view> keys;
    std::optional<int64_t> fallback;
  };

  Size count;
  Size chosen;
  Size width;
};

// With the modules "gate" and "experts" within `parent`, which ends in a dot.
MoeSpec read_moe(const Json& config, const ExpertKeys& keys, const std::string& parent, op::Function activation);

// Honours `output_router_logits`, under which Transformers adds the balancing loss.
void read_balancing(Architecture& a, const Json& config, double default_weight = 0.001);

}  // namespace trireme
