#pragma once

#include <span>

#include "model/activations.h"

namespace trireme {

// The LoRA adapters of one projection, with their A and their B stacked.
struct Adapter {
  std::span<const Layer::Adapted> parts;  // empty if it has none
  Tensor a;                               // [parts * rank, inputs]
  Tensor b;                               // [adapted outputs, rank]
  Tensor d_a;
  Tensor d_b;
  Tensor thin;    // room for scale * in A^T, which the backward pass reads again
  DropMask mask;  // the first part's; the others have the next keys

  explicit operator bool() const { return !parts.empty(); }
};

// The adapters' products. Each is linear in what tensor parallelism splits, so they add to a rank's terms of sums
// that the projection makes anyway, and need no transfer of their own. `first_input` is the logical feature of the
// first column of `in`.
class Adapters {
 public:
  Adapters(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass);

  // Adds to `out` [T, outputs].
  void forward(const Tensor& out, const Tensor& in, const Adapter& adapter, int64_t first_input);
  // Writes the gradients of A and B, or adds to them. After that, `pass_back` adds to that of `in`.
  void learn(const Tensor& d_out, const Tensor& in, const Adapter& adapter, int64_t first_input, bool accumulate);
  void pass_back(const Tensor& d_in, const Adapter& adapter, int64_t first_input);

 private:
  // How many rows of A share one input: all of them, unless each adapter drops features of its own.
  int64_t rows_at_once(const Adapter& adapter) const { return adapter.mask ? rank_ : adapter.a.rows; }
  // `values` after the dropout of the adapter that starts at this row of A.
  Tensor dropped(const Tensor& values, const Adapter& adapter, int64_t row, int64_t first_input);

  Device& device_;
  int64_t rank_;
  float scale_;
  Tensor d_thin_;
  Tensor dropped_;
};

}  // namespace trireme
