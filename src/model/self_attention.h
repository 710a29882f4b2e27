#pragma once

#include "model/activations.h"
#include "model/open_layer.h"

namespace trireme {

// One microbatch in one block.
struct BlockPass {
  int64_t index;
  const OpenLayer& layer;
  const Tokens& tokens;
  BlockActivations a;
};

// All that lies between a block's first two projections, for this rank's heads.
class SelfAttention {
 public:
  SelfAttention(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass,
                int tensor_rank);

  // Uploads the rotary table or the ALiBi slopes.
  void prepare();

  // From `qkv`, which it changes, to `attended`. For generation, `cache` [past + T, 2 * G * D] holds the earlier
  // tokens' keys and values, and receives those of the new ones in its last rows.
  void forward(const BlockPass& pass, const Tensor& cache);

  // Where `backward` finds the gradient of `attended`. It returns that of `qkv`.
  Tensor d_attended(const BlockPass& pass) const { return d_attended_.first_rows(pass.tokens.count()); }
  Tensor backward(const BlockPass& pass);

 private:
  op::Attention attention(const BlockPass& pass, const Tensor& keys_and_values) const;
  op::Norm head_norm(const BlockPass& pass, Slot slot) const;

  Tensor queries_of(const Tensor& qkv) const { return qkv.col_range(0, sizes_.queries); }
  Tensor keys_of(const Tensor& qkv) const { return qkv.col_range(sizes_.queries, sizes_.keys); }
  Tensor queries_and_keys_of(const Tensor& qkv) const { return qkv.col_range(0, sizes_.queries + sizes_.keys); }
  Tensor keys_and_values_of(const Tensor& qkv) const { return qkv.col_range(sizes_.queries, 2 * sizes_.keys); }

  Device& device_;
  const Architecture& architecture_;
  LocalSizes sizes_;
  int64_t first_head_;
  Tensor rope_table_;
  Tensor slopes_;
  Tensor d_attended_;
  Tensor d_qkv_;
  Tensor scratch_;
};

}  // namespace trireme
