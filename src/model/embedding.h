#pragma once

#include "model/linear.h"
#include "model/open_layer.h"
#include "model/token_rows.h"

namespace trireme {

// From tokens to the first block's input: the sum of each token's rows in the tables of its id, its channels and its
// position. A tensor-parallel rank holds a slice of the vocabulary, and all of the other tables.
class Embedding {
 public:
  Embedding(Device& device, const Architecture& architecture, const ParameterTable& table, Weights& weights,
            Projections& projections, int64_t first_id)
      : device_(device),
        architecture_(architecture),
        table_(table),
        weights_(weights),
        projections_(projections),
        first_id_(first_id),
        token_rows_(device, architecture.lora.tokens) {}

  // `stream` is [L, W] fp32. The backward pass changes `d_stream`.
  void forward(const Tokens& tokens, const Tensor& stream);
  void backward(const Tokens& tokens, StreamGradient& d_stream);

 private:
  // Calls body(slot, first row, rows, this rank's ids, the id of the first row) for each table but the vocabulary's.
  template <class Body>
  void for_each_input(const Tokens& tokens, const Body& body) const;
  // Returns whether there is dropout here.
  bool drop(const Tokens& tokens, const Tensor& values);

  Device& device_;
  const Architecture& architecture_;
  const ParameterTable& table_;
  Weights& weights_;
  Projections& projections_;
  int64_t first_id_;
  TokenRows token_rows_;
};

}  // namespace trireme
