#include "model/linear.h"

namespace trireme {

Linear::Linear(LayerContext& context, const std::string& module, DropSite adapters, Split split)
    : device_(context.device()),
      parallel_(context.parallel),
      module_(context.layer[module]),
      adapter_(context, module_, adapters, split) {}

void Linear::weight_gradient(const LayerPass& pass, const Tensor& d_out, const Tensor& in) const {
  if (const Tensor d_weight = pass.layer.gradient(module_))
    device_.run(
        op::Matmul{.out = d_weight, .a = d_out, .b = in, .transpose_a = true, .accumulate = pass.layer.accumulates()});
}

void Linear::input_gradient(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, bool accumulate) const {
  device_.run(op::Matmul{.out = d_in, .a = d_out, .b = pass.layer.weight(module_), .accumulate = accumulate});
  adapter_.add_input_gradient(pass, d_in);
}

void Linear::project(const LayerPass& pass, const Tensor& out, const Tensor& in) const {
  device_.run(op::Matmul{.out = out,
                         .a = in,
                         .b = pass.layer.weight(module_),
                         .transpose_b = true,
                         .bias = pass.layer.weight(module_, Kind::kBias)});
  adapter_.forward(pass, out, in);
}

void ColumnParallelLinear::forward(const LayerPass& pass, const Tensor& out, const Tensor& in) const {
  project(pass, out, parallel_.gather(in));
}

Tensor ColumnParallelLinear::backward(const LayerPass& pass, const Tensor& d_out, const Tensor& in) const {
  // Only this rank's tokens were kept, so the input is gathered again.
  const Tensor all = needs_input() ? parallel_.gather(in) : Tensor{};
  const Tensor d_in = parallel_.terms(d_out.rows);
  adapter_.weight_gradients(pass, d_out, all);
  input_gradient(pass, d_in, d_out);
  const Request summed = parallel_.group().reduce_scatter(d_in);
  weight_gradient(pass, d_out, all);
  if (const Tensor d_bias = pass.layer.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_out});
  parallel_.group().wait(summed);
  return parallel_.own(d_in);
}

Tensor RowParallelLinear::forward(const LayerPass& pass, const Tensor& in) const {
  const Tensor out = parallel_.terms(in.rows);
  const Tensor bias_once = parallel_.rank() == 0 ? pass.layer.weight(module_, Kind::kBias) : Tensor{};
  device_.run(op::Matmul{.out = out, .a = in, .b = pass.layer.weight(module_), .transpose_b = true, .bias = bias_once});
  adapter_.forward(pass, out, in);
  return parallel_.scatter(out);
}

void RowParallelLinear::backward(const LayerPass& pass, const Tensor& d_in, const StreamGradient& d_out,
                                 const Tensor& in) const {
  // Like a norm's, this gradient covers the rank's own tokens, and is summed over the group after the last microbatch.
  if (const Tensor d_bias = pass.layer.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_out.values});
  const Tensor all = parallel_.gather(d_out);
  weight_gradient(pass, all, in);
  adapter_.weight_gradients(pass, all, in);
  input_gradient(pass, d_in, all);
}

void ReplicatedLinear::backward(const LayerPass& pass, const Tensor& d_in, const Tensor& d_out, const Tensor& in,
                                bool accumulate) const {
  if (const Tensor d_bias = pass.layer.gradient(module_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_out});
  weight_gradient(pass, d_out, in);
  adapter_.weight_gradients(pass, d_out, in);
  input_gradient(pass, d_in, d_out, accumulate);
}

}  // namespace trireme
