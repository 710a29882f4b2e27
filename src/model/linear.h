#pragma once

// A sublayer's projections: y = x weight^T + bias, and what their adapters add. They are all the tensor parallelism
// that a kind of layer needs; on one rank they are plain matmuls. A returned tensor lies in a buffer of TensorParallel.

#include "model/adapter.h"

namespace trireme {

class Linear {
 public:
  // Whether the backward pass reads the input, for the gradient of the weight or of an adapter.
  bool needs_input() const { return module_[Kind::kWeight].trains || adapter_; }

 protected:
  Linear(LayerContext& context, const std::string& module, DropSite adapters, Split split);

  // Their tensors have the stripe's rows only.
  void weight_gradient(const LayerPass& pass, const Tensor& d_out, const Tensor& in, Stripe stripe = {}) const;
  void project(const LayerPass& pass, const Tensor& out, const Tensor& in, Stripe stripe = {},
               bool adds_bias = true) const;
  void input_gradient(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, bool accumulate = false) const;
  // A dropout mask is for all tokens.
  bool takes_stripes(const LayerPass& pass) const { return !adapter_ || !adapter_.drops(pass); }

  Device& device_;
  TensorParallel& parallel_;
  const Module& module_;
  Adapter adapter_;
};

// From the stream's [L, W] to this rank's features of all tokens.
class ColumnParallelLinear : public Linear {
 public:
  ColumnParallelLinear(LayerContext& context, const std::string& module, DropSite adapters)
      : Linear(context, module, adapters, Split::kRows) {}

  void forward(const LayerPass& pass, const Tensor& out, const Tensor& in) const;
  // Returns the gradient of `in`.
  Tensor backward(const LayerPass& pass, const Tensor& d_out, const Tensor& in) const;
};

// From this rank's features of all tokens to [L, W].
class RowParallelLinear : public Linear {
 public:
  RowParallelLinear(LayerContext& context, const std::string& module, DropSite adapters)
      : Linear(context, module, adapters, Split::kCols) {}

  Tensor forward(const LayerPass& pass, const Tensor& in) const;
  // `d_in` may be `in`.
  void backward(const LayerPass& pass, const Tensor& d_in, const StreamGradient& d_out, const Tensor& in) const;
};

// One that every rank holds whole, on its own L tokens.
class ReplicatedLinear : public Linear {
 public:
  ReplicatedLinear(LayerContext& context, const std::string& module, DropSite adapters)
      : Linear(context, module, adapters, Split::kWhole) {}

  // `out` may be fp32.
  void forward(const LayerPass& pass, const Tensor& out, const Tensor& in) const { project(pass, out, in); }
  // `d_in` may be `in`, unless it is added to.
  void backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, const Tensor& in,
                bool accumulate = false) const;
};

}  // namespace trireme
