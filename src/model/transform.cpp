#include "model/transform.h"

namespace trireme {

Transform::Transform(Arena& arena, const Architecture& architecture, const PassSettings& pass)
    : device_(arena.device()),
      architecture_(architecture),
      projected_(arena.take(Use::kWorkspace, pass.dtype, pass.head_rows, architecture.width)),
      activated_(arena.take(Use::kWorkspace, pass.dtype, pass.head_rows, architecture.width)),
      normed_(arena.take(Use::kWorkspace, pass.dtype, pass.head_rows, architecture.width)),
      inverse_rms_(arena.take(Use::kWorkspace, DType::kF32, pass.head_rows, 1)) {}

op::Norm Transform::norm(const OpenLayer& ending, int64_t rows) const {
  return ending.norm(Slot::kTransformNorm, architecture_, normed_.first_rows(rows), inverse_rms_.first_rows(rows),
                     activated_.first_rows(rows));
}

Tensor Transform::forward(const OpenLayer& ending, const Tensor& in) {
  const Tensor projected = projected_.first_rows(in.rows);
  device_.run(op::Matmul{.out = projected,
                         .a = in,
                         .b = ending.weight(Slot::kTransform),
                         .transpose_b = true,
                         .bias = ending.weight(Slot::kTransform, Kind::kBias)});
  device_.run(op::Activation{activated_.first_rows(in.rows), projected, architecture_.transform_activation});
  device_.run(norm(ending, in.rows));
  return normed_.first_rows(in.rows);
}

void Transform::backward(const OpenLayer& ending, const Tensor& in, const Tensor& d_rows, bool accumulate) {
  const Tensor d_projected = normed_.first_rows(in.rows);
  op::NormBackward through_norm =
      ending.norm_backward(Slot::kTransformNorm, norm(ending, in.rows), d_projected, d_rows);
  through_norm.accumulate = false;
  device_.run(through_norm);
  device_.run(op::ActivationBackward{d_projected, d_projected, projected_.first_rows(in.rows),
                                     architecture_.transform_activation});
  if (const Tensor d_weight = ending.gradient(Slot::kTransform))
    device_.run(op::Matmul{.out = d_weight, .a = d_projected, .b = in, .transpose_a = true, .accumulate = accumulate});
  if (const Tensor d_bias = ending.gradient(Slot::kTransform, Kind::kBias))
    device_.run(op::SumRows{d_bias, d_projected});
  device_.run(op::Matmul{.out = d_rows, .a = d_projected, .b = ending.weight(Slot::kTransform)});
}

}  // namespace trireme
