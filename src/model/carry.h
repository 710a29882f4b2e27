#pragma once

#include <cstdint>
#include <vector>

#include "base/tensor.h"

namespace trireme {

struct Architecture;

// What a microbatch takes from block to block besides the residual stream, and so also from stage to stage. It is one
// fp32 matrix [T, width], whose gradient comes back the same way. Most models have none.
struct CarryLayout {
  struct Columns {
    int64_t first = 0;
    int64_t count = 0;

    explicit operator bool() const { return count > 0; }
    Tensor of(const Tensor& carry) const { return count > 0 ? carry.col_range(first, count) : Tensor{}; }
    // For columns of which a tensor-parallel rank has only its L tokens, in the first rows.
    Tensor of(const Tensor& carry, int64_t tokens) const { return count > 0 ? of(carry).first_rows(tokens) : Tensor{}; }
  };

  CarryLayout(const Architecture& architecture, int tensor_degree);

  Columns expert_usage;            // op::Route's, summed over the blocks so far, for the balancing loss; L tokens
  Columns layer_inputs;            // see LayerInputsSpec; L tokens
  std::vector<Columns> shared_kv;  // by AttentionSpec::shared_kv: this rank's keys and values
  int64_t width = 0;
};

}  // namespace trireme
