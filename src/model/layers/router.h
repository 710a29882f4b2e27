#pragma once

#include "model/layers/moe.h"
#include "model/linear.h"

namespace trireme {

// This rank's tokens' experts and their weights, [rows, k]. There are as many rows on all ranks of an expert group.
struct Routing {
  Tensor choices;
  Tensor weights;
};

// Chooses the experts of this rank's L tokens. Every rank holds it whole.
class Router {
 public:
  // With `spreads`, it also gives the weights as a matrix [L, experts].
  Router(const RouterSpec& spec, int64_t experts, bool spreads, LayerContext& context);

  void forward(const LayerPass& pass, const Tensor& in) const;
  Routing routing(const LayerPass& pass) const;
  Tensor spread(const LayerPass& pass) const { return pass[spread_]; }
  // `d_weights` is shaped as the routing's weights, and `d_spread` is optional.
  void backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_weights, const Tensor& d_spread,
                const Tensor& in, bool accumulate) const;

 private:
  op::Route route(const LayerPass& pass) const;

  const RouterSpec& spec_;
  Device& device_;
  const TensorParallel& parallel_;
  ReplicatedLinear projection_;
  const Module& expert_scale_;
  CarryLayout::Columns usage_;
  Buffer logits_;  // [L, experts] fp32
  Buffer spread_;
  Buffer choices_;
  Buffer weights_;
  Buffer d_logits_;
  Buffer scale_terms_;
};

}  // namespace trireme
