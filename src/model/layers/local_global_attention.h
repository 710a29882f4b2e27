#pragma once

#include <string>

#include "model/layers/attention.h"
#include "model/layers/spec.h"

namespace trireme {

// Two-way self-attention whose first heads see the whole sample, and whose others see their own block of positions and
// the two beside it. The global ones are Performer's, or else plain softmax; see op::Performer.
struct LocalGlobalAttentionSpec {
  AttentionSpec::Modules modules;  // of which only the last has a bias
  int64_t global_heads = 0;
  int64_t local_heads = 0;
  int64_t head_size = 0;
  int64_t block = 0;
  float dropout = 0;  // on the weights of each softmax

  std::string features;  // the tensor of the random features; empty for softmax
  int64_t feature_count = 0;
  int64_t padded_length = 0;

  // See LayerSpec.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Sublayer> build(LayerContext& context) const;
  double weights_per_token(int64_t width) const;
  double mixing_flops(int64_t length) const;
  // Its heads differ in cost, and the models that have it are too narrow to gain from a split.
  static bool splits_over(int degree) { return degree == 1; }
  std::vector<NamedSize> sizes() const { return {{"local heads", local_heads}, {"global heads", global_heads}}; }

  bool operator==(const LocalGlobalAttentionSpec&) const = default;
};

}  // namespace trireme
