#pragma once

#include "model/layer_pass.h"

namespace trireme {

// The LoRA adapters of one Module, with their A [parts * rank, inputs] and their B [adapted outputs, rank] stacked.
// Their matmuls are linear in what tensor parallelism splits, so they add to a rank's terms of sums that the projection
// makes anyway, and need no transfer of their own. Without adapters, each call does nothing.
//
// Adapters on one input share their matmuls with A. In training, those of neighbouring outputs may share the ones with
// B too: their Bs are then set out as the blocks on the diagonal of one matrix.
class Adapter {
 public:
  // `split` is that of the module's weight. One that is whole works on this rank's L tokens, in place of T.
  Adapter(LayerContext& context, const Module& module, DropSite site, Split split);

  explicit operator bool() const { return !module_.adapted.empty(); }

  bool drops(const LayerPass& pass) const { return static_cast<bool>(pass.drop_mask(lora_.dropout, site_)); }

  // Adds to `out` [T, outputs]. Tensors have the stripe's rows only, and stripes come in order.
  void forward(const LayerPass& pass, const Tensor& out, const Tensor& in, Stripe stripe = {}) const;
  void weight_gradients(const LayerPass& pass, const Tensor& d_out, const Tensor& in, Stripe stripe = {}) const;
  // After `weight_gradients`.
  void add_input_gradient(const LayerPass& pass, const Tensor& d_in, Stripe stripe = {}) const;

 private:
  void reserve_diagonal(Buffers& buffers);
  // Calls body(its first part, its first column of `hidden_`, block of B) for each matmul with B.
  template <class Body>
  void for_each_block(const LayerPass& pass, Stripe stripe, const Body& body) const;
  // How many rows of A share one input: all of them, unless each adapter drops features of its own.
  int64_t rows_at_once(const LayerPass& pass) const { return drops(pass) ? lora_.rank : hidden_.cols; }
  // `values` after the dropout of the adapter that starts at this row of A.
  Tensor dropped(const LayerPass& pass, const Tensor& values, int64_t row) const;

  Device& device_;
  const Module& module_;
  const Lora& lora_;
  const TensorParallel& parallel_;
  DropSite site_;
  bool is_local_;
  int64_t first_input_;  // the logical feature of this rank's first input
  Buffer hidden_;        // [T, parts * rank]: scale * in A^T
  Buffer d_hidden_;
  Buffer dropped_;     // [T, inputs]
  Buffer diagonal_;    // [outputs, parts * rank], flat
  Buffer d_diagonal_;  // the same in fp32
  // With the diagonal seen as [outputs * parts, rank]: B's row for each of its rows or -1, and the other way round.
  Tensor to_diagonal_;
  Tensor from_diagonal_;
};

}  // namespace trireme
