#pragma once

// Gemma 4's per-layer inputs. A block's is the sum, over the root of 2, of two vectors of P features for each token:
// its slice of a normed projection of the embedding, and its slice of a second table.

#include <string>

#include "device/ops.h"
#include "model/layers/norm.h"
#include "model/layers/spec.h"

namespace trireme {

// The projection, which the embedding makes for all blocks and puts into the carry.
struct LayerInputsSpec {
  std::string projection;
  NormSpec norm;     // of each block's slice
  int64_t size = 0;  // P

  void declare(LayerBuilder& builder, int64_t blocks) const;
  bool operator==(const LayerInputsSpec&) const = default;
};

// out(activation(gate x) * input). Each block owns its slice of the table, so that never crosses a pipeline.
struct LayerInputSpec {
  std::string gate;
  std::string out;
  std::string table;
  int64_t size = 0;
  int64_t vocabulary = 0;  // of the table
  int64_t block = 0;
  op::Function activation = op::Function::kGeluTanh;

  // See LayerSpec.
  void declare(LayerBuilder& builder) const;
  std::unique_ptr<Sublayer> build(LayerContext& context) const;
  double weights_per_token(int64_t width) const;
  static double mixing_flops(int64_t /*length*/) { return 0; }
  bool splits_over(int degree) const { return degree <= vocabulary; }
  std::vector<NamedSize> sizes() const { return {{"per-layer input", size}}; }

  bool operator==(const LayerInputSpec&) const = default;
};

}  // namespace trireme
