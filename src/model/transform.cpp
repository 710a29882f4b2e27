#include "model/transform.h"

namespace trireme {

Transform::Transform(Arena& arena, Buffers& buffers, const TransformSpec& spec, const Layer& ending, DType dtype,
                     int64_t rows)
    : device_(arena.device()), activation_(spec.activation), projection_(ending[spec.module]) {
  if (spec.norm) norm_.emplace(*spec.norm, ending);
  for (Tensor* buffer : {&projected_, &activated_, &normed_})
    *buffer = arena.take(Use::kWorkspace, dtype, rows, projection_[Kind::kWeight].rows);
  inverse_rms_ = arena.take(Use::kWorkspace, DType::kF32, rows, 1);
  if (!spec.length) return;
  unit_norm_ = FixedNorm::to_unit_length(buffers, normed_.cols);
  length_.emplace(device_, *spec.length, ending);
  scaled_ = arena.take(Use::kWorkspace, dtype, rows, normed_.cols);
}

op::Norm Transform::norm(const OpenLayer& ending, int64_t rows) const {
  const Tensor out = normed_.first_rows(rows);
  const Tensor inverse_rms = inverse_rms_.first_rows(rows);
  const Tensor in = activated_.first_rows(rows);
  return norm_ ? norm_->forward(ending, out, inverse_rms, in) : unit_norm_->forward(out, inverse_rms, in);
}

Tensor Transform::forward(const OpenLayer& ending, const Tensor& in) {
  const Tensor projected = projected_.first_rows(in.rows);
  device_.run(op::Matmul{.out = projected,
                         .a = in,
                         .b = ending.weight(projection_),
                         .transpose_b = true,
                         .bias = ending.weight(projection_, Kind::kBias)});
  device_.run(op::Activation{activated_.first_rows(in.rows), projected, activation_, /*limit=*/1});
  if (!norm_ && !length_) return activated_.first_rows(in.rows);
  device_.run(norm(ending, in.rows));
  if (!length_) return normed_.first_rows(in.rows);
  length_->forward(ending, scaled_.first_rows(in.rows), normed_.first_rows(in.rows));
  return scaled_.first_rows(in.rows);
}

void Transform::backward(const OpenLayer& ending, const Tensor& in, const Tensor& d_rows, bool accumulate) {
  const Tensor d_projected = normed_.first_rows(in.rows);
  if (length_) {
    length_->backward(ending, d_rows, d_rows, normed_.first_rows(in.rows));
    device_.run(FixedNorm::backward(norm(ending, in.rows), d_rows));
  }
  device_.run(norm_ ? Op(norm_->backward(ending, norm(ending, in.rows), d_projected, d_rows))
                    : Op(op::Copy{d_projected, d_rows}));
  device_.run(
      op::ActivationBackward{d_projected, d_projected, projected_.first_rows(in.rows), activation_, /*limit=*/1});
  if (const Tensor d_weight = ending.gradient(projection_))
    device_.run(op::Matmul{.out = d_weight, .a = d_projected, .b = in, .transpose_a = true, .accumulate = accumulate});
  if (const Tensor d_bias = ending.gradient(projection_, Kind::kBias)) device_.run(op::SumRows{d_bias, d_projected});
  device_.run(op::Matmul{.out = d_rows, .a = d_projected, .b = ending.weight(projection_)});
}

}  // namespace trireme
