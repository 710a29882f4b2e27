#include "model/transform.h"

namespace trireme {

Transform::Transform(Arena& arena, const TransformSpec& spec, const Layer& ending, DType dtype, int64_t rows)
    : device_(arena.device()), activation_(spec.activation), projection_(ending[spec.module]) {
  if (spec.norm) norm_.emplace(*spec.norm, ending);
  for (Tensor* buffer : {&projected_, &activated_, &normed_})
    *buffer = arena.take(Use::kWorkspace, dtype, rows, projection_[Kind::kWeight].rows);
  inverse_rms_ = arena.take(Use::kWorkspace, DType::kF32, rows, 1);
}

op::Norm Transform::norm(const OpenLayer& ending, int64_t rows) const {
  return norm_->forward(ending, normed_.first_rows(rows), inverse_rms_.first_rows(rows), activated_.first_rows(rows));
}

Tensor Transform::forward(const OpenLayer& ending, const Tensor& in) {
  const Tensor projected = projected_.first_rows(in.rows);
  device_.run(op::Matmul{.out = projected,
                         .a = in,
                         .b = ending.weight(projection_),
                         .transpose_b = true,
                         .bias = ending.weight(projection_, Kind::kBias)});
  device_.run(op::Activation{activated_.first_rows(in.rows), projected, activation_, /*limit=*/1});
  if (!norm_) return activated_.first_rows(in.rows);
  device_.run(norm(ending, in.rows));
  return normed_.first_rows(in.rows);
}

void Transform::backward(const OpenLayer& ending, const Tensor& in, const Tensor& d_rows, bool accumulate) {
  const Tensor d_projected = normed_.first_rows(in.rows);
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
