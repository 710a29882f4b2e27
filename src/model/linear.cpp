#include "model/linear.h"

namespace trireme {

Projections::Projections(Arena& arena, Collectives& group, const Architecture& architecture, const LocalSizes& sizes,
                         const PassSettings& pass)
    : device_(arena.device()), group_(group), adapters_(arena, architecture, sizes, pass) {
  const Use use = group.size() > 1 ? Use::kCommunication : Use::kWorkspace;
  gathered_ = arena.take(use, pass.dtype, pass.tokens, architecture.width);
  terms_ = arena.take(use, pass.dtype, pass.tokens, architecture.width);
}

Tensor Projections::room_to_gather(const Tensor& local) const {
  if (group_.size() == 1 && local.dtype == gathered_.dtype) return {};
  return gathered_.row_range(group_.rank() * local.rows, local.rows);
}

Tensor Projections::gather(const Tensor& local) {
  const Tensor own = room_to_gather(local);
  if (!own) return local;
  if (own.address != local.address) device_.run(op::Copy{own, local});
  const Tensor all = gathered_.first_rows(local.rows * group_.size());
  group_.wait(group_.all_gather(all));
  return all;
}

Tensor Projections::scatter(const Tensor& terms) {
  group_.wait(group_.reduce_scatter(terms));
  return group_.slice_of(terms);
}

void Projections::expand(const Tensor& out, const Tensor& in, const Linear& linear) {
  const Tensor all = gather(in);
  device_.run(op::Matmul{.out = out, .a = all, .b = linear.weight, .transpose_b = true, .bias = linear.bias});
  adapters_.forward(out, all, linear.adapter, 0);
}

Tensor Projections::expand_backward(const Tensor& d_out, const Tensor& in, const Linear& linear) {
  // Only this rank's tokens were kept, so the input is gathered again.
  const Tensor all = linear.d_weight || linear.adapter ? gather(in) : Tensor{};
  const Tensor d_in = terms(d_out.rows);
  adapters_.learn(d_out, all, linear.adapter, 0, linear.accumulate);
  device_.run(op::Matmul{.out = d_in, .a = d_out, .b = linear.weight});
  adapters_.pass_back(d_in, linear.adapter, 0);
  const Request summed = group_.reduce_scatter(d_in);
  if (linear.d_weight)
    device_.run(
        op::Matmul{.out = linear.d_weight, .a = d_out, .b = all, .transpose_a = true, .accumulate = linear.accumulate});
  if (linear.d_bias) device_.run(op::SumRows{linear.d_bias, d_out});
  group_.wait(summed);
  return group_.slice_of(d_in);
}

Tensor Projections::contract(const Tensor& in, const Linear& linear) {
  const Tensor out = terms(in.rows);
  const Tensor bias_once = group_.rank() == 0 ? linear.bias : Tensor{};
  device_.run(op::Matmul{.out = out, .a = in, .b = linear.weight, .transpose_b = true, .bias = bias_once});
  adapters_.forward(out, in, linear.adapter, group_.rank() * in.cols);
  return scatter(out);
}

void Projections::contract_backward(const Tensor& d_in, const StreamGradient& d_out, const Tensor& in,
                                    const Linear& linear) {
  // Like a norm's, this gradient covers the rank's own tokens, and is summed over the group after the last microbatch.
  if (linear.d_bias) device_.run(op::SumRows{linear.d_bias, d_out.values});
  const Tensor all = gather(d_out);
  const int64_t first_input = group_.rank() * in.cols;
  if (linear.d_weight)
    device_.run(
        op::Matmul{.out = linear.d_weight, .a = all, .b = in, .transpose_a = true, .accumulate = linear.accumulate});
  adapters_.learn(all, in, linear.adapter, first_input, linear.accumulate);
  device_.run(op::Matmul{.out = d_in, .a = all, .b = linear.weight});
  adapters_.pass_back(d_in, linear.adapter, first_input);
}

}  // namespace trireme
