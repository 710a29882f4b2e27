#include "model/layers/norm.h"

#include <cmath>

#include "model/buffers.h"
#include "model/open_layer.h"

namespace trireme {

Norm::Norm(const NormSpec& spec, const Layer& layer) : spec_(spec), module_(layer[spec.module]) {}

op::Norm Norm::forward(const OpenLayer& layer, const Tensor& out, const Tensor& inverse_rms, const Tensor& in) const {
  return {.out = out,
          .inverse_rms = inverse_rms,
          .in = in,
          .weight = layer.weight(module_),
          .epsilon = spec_.epsilon,
          .centred = spec_.centred,
          .bias = layer.weight(module_, Kind::kBias),
          .weight_offset = spec_.weight_offset};
}

op::NormBackward Norm::backward(const OpenLayer& layer, const op::Norm& forward, const Tensor& d_in,
                                const Tensor& d_out) const {
  return {.d_in = d_in,
          .d_weight = layer.gradient(module_),
          .d_out = d_out,
          .in = forward.in,
          .inverse_rms = forward.inverse_rms,
          .weight = forward.weight,
          .centred = forward.centred,
          .d_bias = layer.gradient(module_, Kind::kBias),
          .accumulate = false,
          .weight_offset = forward.weight_offset};
}

FixedNorm::FixedNorm(Buffers& buffers, int64_t size, float epsilon, float gain)
    : zeros_(buffers.zeros(size)), epsilon_(epsilon), gain_(gain) {}

FixedNorm FixedNorm::to_unit_length(Buffers& buffers, int64_t size) {
  return {buffers, size, /*epsilon=*/1e-16F, 1 / std::sqrt(static_cast<float>(size))};
}

op::NormBackward FixedNorm::backward(const op::Norm& forward, const Tensor& gradient) {
  return {.d_in = gradient,
          .d_out = gradient,
          .in = forward.in,
          .inverse_rms = forward.inverse_rms,
          .weight = forward.weight,
          .accumulate = false,
          .weight_offset = forward.weight_offset};
}

}  // namespace trireme
