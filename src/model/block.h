#pragma once

#include "model/linear.h"
#include "model/self_attention.h"

namespace trireme {

// The residual stream [L, W] as a sum that is still to be made, which the next norm does as it reads. It holds until
// the next projection.
struct Residual {
  Tensor stream;
  Tensor branch;
};

// The transformer block. One object serves every block of a rank; a call says whose weights to use.
//
// Each half norms the stream, computes a branch from that, and adds the branch to the stream. With post-norm it adds
// the branch to the normed stream instead, and leaves it to the next half to norm the sum.
class Block {
 public:
  Block(Arena& arena, const Architecture& architecture, const LocalSizes& sizes, const PassSettings& pass,
        Projections& projections, int tensor_rank);

  void prepare() { attention_.prepare(); }

  // Returns the output. The input is `before`, which is then stored in `pass.a.input`; or, if that is not given, what
  // `pass.a.input` holds. See SelfAttention for `cache`.
  Residual forward(const BlockPass& pass, const Residual& before, const Tensor& cache);

  // `d_stream` comes as the gradient of the output, and leaves as that of the input.
  void backward(const BlockPass& pass, StreamGradient& d_stream);

 private:
  Tensor forward_to_activation(const BlockPass& pass, const Residual& before, const Tensor& cache);
  void recompute(const BlockPass& pass);

  Tensor normalise(const BlockPass& pass, Slot slot, const Residual& before = {});
  void normalise_backward(const BlockPass& pass, Slot slot, StreamGradient& d_stream, const Tensor& d_normed);
  Tensor branch(const BlockPass& pass, Slot slot, const Tensor& in);
  void branch_backward(const BlockPass& pass, Slot slot, const Tensor& d_in, const StreamGradient& d_stream,
                       const Tensor& in);

  op::Norm norm(const BlockPass& pass, Slot slot) const;
  Linear linear(const BlockPass& pass, Slot slot) const;
  DropMask mask_after(const BlockPass& pass, Slot slot) const;

  Device& device_;
  const Architecture& architecture_;
  Recompute recompute_;
  bool recomputing_gathers_;
  Projections& projections_;
  SelfAttention attention_;
  Tensor normed_;    // [L, W] fp32, with post-norm
  Tensor d_branch_;  // [L, W], with dropout
};

}  // namespace trireme
