#include "model/linear.h"

namespace trireme {

Linear::Linear(LayerContext& context, const std::string& module, DropSite adapters, Split split)
    : device_(context.device()),
      parallel_(context.parallel),
      module_(context.layer[module]),
      adapter_(context, module_, adapters, split) {}

void Linear::weight_gradient(const LayerPass& pass, const Tensor& d_out, const Tensor& in, Stripe stripe) const {
  if (const Tensor d_weight = pass.layer.gradient(module_))
    device_.run(op::Matmul{.out = d_weight,
                           .a = d_out,
                           .b = in,
                           .transpose_a = true,
                           .accumulate = pass.layer.accumulates() || stripe.index > 0});
}

void Linear::input_gradient(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, bool accumulate) const {
  device_.run(op::Matmul{.out = d_in, .a = d_out, .b = pass.layer.weight(module_), .accumulate = accumulate});
}

void Linear::project(const LayerPass& pass, const Tensor& out, const Tensor& in, Stripe stripe, bool adds_bias) const {
  device_.run(op::Matmul{.out = out,
                         .a = in,
                         .b = pass.layer.weight(module_),
                         .transpose_b = true,
                         .bias = adds_bias ? pass.layer.weight(module_, Kind::kBias) : Tensor{}});
  adapter_.forward(pass, out, in, stripe);
}

void ColumnParallelLinear::forward(const LayerPass& pass, const Tensor& out, const Tensor& in) const {
  parallel_.gather_stripes(in, takes_stripes(pass),
                           [&](Stripe stripe, const Tensor& all) { project(pass, stripe.of(out), all, stripe); });
}

Tensor ColumnParallelLinear::backward(const LayerPass& pass, const Tensor& d_out, const Tensor& in) const {
  // Only this rank's tokens were kept, so the input is gathered again.
  const auto [all, gathered] = needs_input() ? parallel_.start_gather(in) : std::pair<Tensor, Request>();
  const Tensor d_in = parallel_.terms(d_out.rows);
  input_gradient(pass, d_in, d_out);
  parallel_.group().wait(gathered);
  adapter_.weight_gradients(pass, d_out, all);
  adapter_.add_input_gradient(pass, d_in);
  const Request summed = parallel_.group().reduce_scatter(d_in);
  weight_gradient(pass, d_out, all);
  if (const Tensor d_bias = pass.layer.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_out});
  parallel_.group().wait(summed);
  return parallel_.own(d_in);
}

Tensor RowParallelLinear::forward(const LayerPass& pass, const Tensor& in) const {
  return parallel_.scatter_stripes(in.rows, takes_stripes(pass), [&](Stripe stripe, const Tensor& terms) {
    project(pass, terms, stripe.of(in), stripe, /*adds_bias=*/parallel_.rank() == 0);
  });
}

void RowParallelLinear::backward(const LayerPass& pass, const Tensor& d_in, const StreamGradient& d_out,
                                 const Tensor& in) const {
  // Like a norm's, this gradient covers the rank's own tokens, and is summed over the group after the last microbatch.
  if (const Tensor d_bias = pass.layer.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_out.values});
  parallel_.gather_stripes(d_out.for_matmuls(), takes_stripes(pass), [&](Stripe stripe, const Tensor& all) {
    weight_gradient(pass, all, stripe.of(in), stripe);
    adapter_.weight_gradients(pass, all, stripe.of(in), stripe);
    input_gradient(pass, stripe.of(d_in), all);
    adapter_.add_input_gradient(pass, stripe.of(d_in), stripe);
  });
}

void ReplicatedLinear::backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, const Tensor& in,
                                bool accumulate) const {
  if (const Tensor d_bias = pass.layer.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_out});
  weight_gradient(pass, d_out, in);
  adapter_.weight_gradients(pass, d_out, in);
  input_gradient(pass, d_in, d_out, accumulate);
  adapter_.add_input_gradient(pass, d_in);
}

}  // namespace trireme
