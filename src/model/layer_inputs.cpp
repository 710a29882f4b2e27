#include "model/layer_inputs.h"

#include <cmath>

namespace trireme {

LayerInputs::LayerInputs(Arena& arena, const Architecture& architecture, const Layer& inputs, const CarryLayout& carry,
                         const PassSettings& settings, int tensor_degree)
    : device_(arena.device()),
      projection_(inputs[architecture.layer_inputs->projection]),
      norm_(architecture.layer_inputs->norm, inputs),
      columns_(carry.layer_inputs) {
  const int64_t tokens = settings.tokens / tensor_degree;
  rounded_ = arena.take(Use::kWorkspace, settings.dtype, tokens, architecture.width);
  projected_ = arena.take(Use::kWorkspace, settings.dtype, tokens, columns_.count);
  gradient_ = arena.take(Use::kWorkspace, settings.dtype, settings.backward ? tokens : 0, columns_.count);
  inverse_rms_ = arena.take(Use::kWorkspace, DType::kF32, tokens, architecture.depth());
}

// Returns the norm's op, which it has run.
op::Norm LayerInputs::project(const OpenLayer& inputs, const Tensor& stream, const Tensor& out) {
  const Tensor rounded = rounded_.first_rows(stream.rows);
  const op::Norm norm =
      norm_.forward(inputs, out, inverse_rms_.first_rows(stream.rows), projected_.first_rows(stream.rows));
  device_.run(op::Copy{rounded, stream});
  device_.run(op::Matmul{.out = norm.in,
                         .a = rounded,
                         .b = inputs.weight(projection_),
                         .transpose_b = true,
                         .scale = 1 / std::sqrt(static_cast<float>(stream.cols))});
  device_.run(norm);
  return norm;
}

void LayerInputs::forward(const OpenLayer& inputs, const Tensor& stream, const Tensor& carry) {
  project(inputs, stream, columns_.of(carry, stream.rows));
}

void LayerInputs::backward(const OpenLayer& inputs, const Tensor& stream, const Tensor& d_carry,
                           const Tensor& d_stream) {
  const float scale = 1 / std::sqrt(static_cast<float>(stream.cols));
  const Tensor gradient = gradient_.first_rows(stream.rows);
  device_.run(norm_.backward(inputs, project(inputs, stream, gradient), gradient, columns_.of(d_carry, stream.rows)));
  if (const Tensor d_weight = inputs.gradient(projection_)) {
    device_.run(op::Matmul{.out = d_weight,
                           .a = gradient,
                           .b = rounded_.first_rows(stream.rows),
                           .transpose_a = true,
                           .accumulate = true,
                           .scale = scale});
  }
  device_.run(
      op::Matmul{.out = d_stream, .a = gradient, .b = inputs.weight(projection_), .accumulate = true, .scale = scale});
}

}  // namespace trireme
