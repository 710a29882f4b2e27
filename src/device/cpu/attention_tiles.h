#pragma once

// The vector work that attention does on one tile between its matmuls, on the calling thread.

#include <cstdint>

#include "device/ops.h"

namespace trireme::cpu {

// A run of tokens and of their heads inside a [T, heads * size] tensor. In a tile they are stacked: row r is token
// r / heads and head r % heads, so that query heads that share a KV head share its matmuls too.
struct HeadRange {
  int64_t first_token;
  int64_t tokens;
  int64_t first_head;
  int64_t heads;

  int64_t rows() const { return tokens * heads; }
  Tensor of(const Tensor& t, int64_t size) const {
    return t ? t.row_range(first_token, tokens).col_range(first_head * size, heads * size) : t;
  }
};

// The scores of a stack of queries against a run of keys.
struct ScoreTile {
  const op::Attention& op;
  Tensor products;  // [rows, keys] fp32, not yet scaled; both sizes padded, `keys` to whole vectors
  HeadRange queries;
  HeadRange keys;
  int64_t sample_start;  // as a row of k
};

// Copies the range into `tile`, and zeros the tile's other rows.
void stack_heads(const Tensor& tile, const Tensor& from, const HeadRange& range);

// Writes the tile's rows to the range, each times its entry of `factors` and plus its place in `addend` if given.
void unstack_heads(const Tensor& to, const Tensor& tile, const HeadRange& range, const float* factors = nullptr,
                   const Tensor& addend = {});

// Softmax over keys that arrive a tile at a time. Per stacked row: the largest scaled score so far, and the sum
// of exponentials and weighted sum of values relative to it.
struct RunningSoftmax {
  float* max;
  float* sum;
  Tensor out;  // [rows, D] fp32
};

// Takes in one tile: writes its unnormalised `weights`, and rescales the running values to the new maximum.
// For the `first` tile they are not read. `weights` may be the products.
void advance_softmax(const RunningSoftmax& running, const Tensor& weights, const ScoreTile& tile, bool first);

struct SoftmaxGradient {
  Tensor weights;     // [rows, keys], written; may be the products
  Tensor d_products;  // [rows, keys], written; may be d_weights
  Tensor d_weights;   // [rows, keys] fp32
  Tensor d_out;       // [rows, D], stacked
};

void differentiate_softmax(const SoftmaxGradient& gradient, const ScoreTile& tile);

}  // namespace trireme::cpu
