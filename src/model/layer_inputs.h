#pragma once

#include "model/layer_pass.h"

namespace trireme {

// LayerInputsSpec at work, on this rank's L tokens. It keeps nothing: the backward pass projects again.
class LayerInputs {
 public:
  LayerInputs(Arena& arena, const Architecture& architecture, const Layer& inputs, const CarryLayout& carry,
              const PassSettings& settings, int tensor_degree);

  // `stream` is the embedding's output.
  void forward(const OpenLayer& inputs, const Tensor& stream, const Tensor& carry);
  // Adds to `d_stream`.
  void backward(const OpenLayer& inputs, const Tensor& stream, const Tensor& d_carry, const Tensor& d_stream);

 private:
  op::Norm project(const OpenLayer& inputs, const Tensor& stream, const Tensor& out);

  Device& device_;
  const Module& projection_;
  Norm norm_;
  CarryLayout::Columns columns_;
  Tensor rounded_;    // [L, W]
  Tensor projected_;  // [L, blocks * P], as is the next
  Tensor gradient_;
  Tensor inverse_rms_;
};

}  // namespace trireme
