#pragma once

#include <string>

#include "model/layers/norm.h"
#include "model/layers/spec.h"

namespace trireme {

// Linear attention by the gated delta rule; see op::DeltaRule. Its queries, keys and values go through a short
// convolution and SiLU, and its output through a norm and a SiLU gate.
struct GatedDeltaSpec {
  std::string module;  // which holds in_proj_qkv, conv1d and the others
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  int64_t taps = 0;
  NormSpec norm;  // of each head of the output

  // See LayerSpec.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Sublayer> build(LayerContext& context) const;
  double weights_per_token(int64_t width) const;
  double mixing_flops(int64_t length) const;
  bool splits_over(int degree) const { return key_heads % degree == 0; }
  std::vector<NamedSize> sizes() const {
    return {{"linear key heads", key_heads}, {"linear value heads", value_heads}};
  }

  bool operator==(const GatedDeltaSpec&) const = default;
};

}  // namespace trireme
