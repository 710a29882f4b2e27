#pragma once

#include "model/layer_pass.h"

namespace trireme {

// A TransformSpec at work, on the targets' rows only. Every tensor-parallel rank runs all of it, and passes back its
// own term of the gradient.
class Transform {
 public:
  Transform(Arena& arena, Buffers& buffers, const TransformSpec& spec, const Layer& ending, DType dtype, int64_t rows);

  // Returns [rows, W], until the next call.
  Tensor forward(const OpenLayer& ending, const Tensor& in);
  // After `forward`. `d_rows` [rows, W] fp32 comes as the gradient of the output, and leaves as that of `in`.
  // Unless `accumulate`, the matrix's gradient is overwritten.
  void backward(const OpenLayer& ending, const Tensor& in, const Tensor& d_rows, bool accumulate);

 private:
  op::Norm norm(const OpenLayer& ending, int64_t rows) const;

  Device& device_;
  op::Function activation_;
  const Module& projection_;
  std::optional<Norm> norm_;
  std::optional<FixedNorm> unit_norm_;  // these two are for TransformSpec::length
  std::optional<Gain> length_;
  Tensor projected_;
  Tensor activated_;
  Tensor normed_;
  Tensor scaled_;
  Tensor inverse_rms_;
};

}  // namespace trireme
