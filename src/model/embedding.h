#pragma once

#include "model/layer_inputs.h"
#include "model/token_rows.h"

namespace trireme {

// From tokens to the first block's input: the sum of each token's rows in the tables of its id, its channels and its
// position. A tensor-parallel rank holds a slice of the vocabulary, and all of the other tables.
class Embedding {
 public:
  Embedding(Arena& arena, const Architecture& architecture, const ParameterTable& table, Weights& weights,
            TensorParallel& parallel, const CarryLayout& carry, const PassSettings& settings);

  // `stream` is [L, W] fp32. The backward pass changes `d_stream`.
  void forward(const Tokens& tokens, const Tensor& stream, const Tensor& carry);
  void backward(const Tokens& tokens, const Tensor& stream, StreamGradient& d_stream, const Tensor& d_carry);

 private:
  // Calls body(module, first row, rows, this rank's ids, the id of the first row) for each table but the vocabulary's.
  template <class Body>
  void for_each_input(const Tokens& tokens, const Body& body) const;
  // Returns whether there is dropout here.
  bool drop(const Tokens& tokens, const Tensor& values);

  Device& device_;
  const Architecture& architecture_;
  const ParameterTable& table_;
  Weights& weights_;
  TensorParallel& parallel_;
  const Module& words_;
  const Module& channels_;
  const Module& positions_;
  int64_t first_id_;
  float scale_;
  TokenRows token_rows_;
  std::optional<LayerInputs> layer_inputs_;
};

}  // namespace trireme
