#pragma once

#include "model/activations.h"
#include "model/linear.h"

namespace trireme {

// The transformer block. One object serves every block of a rank; a call says whose weights to use.
class Block {
 public:
  Block(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass,
        Projections& projections);

  // Uploads the rotary table.
  void prepare();

  // From `a.input` to `output` [L, W]. For generation, `cache` [past + T, 2 * G * D] holds the earlier tokens'
  // keys and values, and receives those of the new ones in its last rows.
  void forward(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a, const Tensor& output,
               const Tensor& cache = {});

  // `d_stream` [L, W] fp32 comes as the gradient of the output, and leaves as that of the input.
  void backward(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a, const Tensor& d_stream);

 private:
  void forward_to_activation(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a,
                             const Tensor& cache);
  void recompute(const OpenUnit& unit, const Tokens& tokens, const BlockActivations& a);
  op::RmsNorm attention_norm(const OpenUnit& unit, const BlockActivations& a) const;
  op::Attention attention(const Tokens& tokens, const BlockActivations& a, const Tensor& keys_and_values) const;

  Tensor queries_of(const Tensor& qkv) const { return qkv.col_range(0, sizes_.queries); }
  Tensor rotated_of(const Tensor& qkv) const { return qkv.col_range(0, sizes_.queries + sizes_.keys); }
  Tensor keys_and_values_of(const Tensor& qkv) const { return qkv.col_range(sizes_.queries, 2 * sizes_.keys); }

  Device& device_;
  const Architecture& architecture_;
  LocalSizes sizes_;
  Recompute recompute_;
  Projections& projections_;
  Tensor rope_table_;
  Tensor d_attended_;
  Tensor d_qkv_;
  Tensor attention_scratch_;
};

}  // namespace trireme
