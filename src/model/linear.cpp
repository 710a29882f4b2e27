#include "model/linear.h"

namespace trireme {

Projections::Projections(Arena& arena, Collectives& group, const PassSettings& pass, int64_t width)
    : device_(arena.device()),
      group_(group),
      gathered_(arena.take(group.size() > 1 ? Use::kCommunication : Use::kWorkspace, pass.dtype, pass.tokens, width)),
      terms_(arena.take(group.size() > 1 ? Use::kCommunication : Use::kWorkspace, pass.dtype, pass.tokens, width)) {}

Tensor Projections::gather(const Tensor& local) {
  if (group_.size() == 1 && local.dtype == gathered_.dtype) return local;
  const Tensor all = gathered_.first_rows(local.rows * group_.size());
  device_.run(op::Copy{group_.slice_of(all), local});
  group_.wait(group_.all_gather(all));
  return all;
}

Tensor Projections::scatter(const Tensor& terms) {
  group_.wait(group_.reduce_scatter(terms));
  return group_.slice_of(terms);
}

void Projections::expand(const Tensor& out, const Tensor& in, const Linear& linear) {
  device_.run(op::Matmul{.out = out, .a = gather(in), .b = linear.weight, .transpose_b = true, .bias = linear.bias});
}

Tensor Projections::expand_backward(const Tensor& d_out, const Tensor& in, const Linear& linear) {
  // Only this rank's tokens were kept, so the input is gathered again.
  const Tensor all = gather(in);
  const Tensor d_in = terms(d_out.rows);
  device_.run(op::Matmul{.out = d_in, .a = d_out, .b = linear.weight});
  const Request summed = group_.reduce_scatter(d_in);
  device_.run(op::Matmul{.out = linear.d_weight, .a = d_out, .b = all, .transpose_a = true, .accumulate = true});
  if (linear.bias) device_.run(op::SumRows{linear.d_bias, d_out});
  group_.wait(summed);
  return group_.slice_of(d_in);
}

Tensor Projections::contract(const Tensor& in, const Linear& linear) {
  const Tensor out = terms(in.rows);
  const Tensor bias_once = group_.rank() == 0 ? linear.bias : Tensor{};
  device_.run(op::Matmul{.out = out, .a = in, .b = linear.weight, .transpose_b = true, .bias = bias_once});
  return scatter(out);
}

void Projections::contract_backward(const Tensor& d_in, const Tensor& d_out, const Tensor& in, const Linear& linear) {
  // Like a norm's, this gradient covers the rank's own tokens, and is summed over the group after the last microbatch.
  if (linear.bias) device_.run(op::SumRows{linear.d_bias, d_out});
  const Tensor all = gather(d_out);
  device_.run(op::Matmul{.out = linear.d_weight, .a = all, .b = in, .transpose_a = true, .accumulate = true});
  device_.run(op::Matmul{.out = d_in, .a = all, .b = linear.weight});
}

}  // namespace trireme
