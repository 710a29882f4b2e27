#include "model/open_layer.h"

namespace trireme {
namespace {

Tensor view_of(const Tensor& unit, const Layer::Matrix& matrix) {
  return unit && matrix.rows > 0 ? unit.view(matrix.rows, matrix.cols, matrix.offset) : Tensor{};
}

}  // namespace

void OpenLayer::prefetch(Weights& weights, const Layer& layer) {
  for (const int unit : {layer.frozen_unit, layer.trained_unit}) {
    if (unit >= 0) weights.prefetch(unit);
  }
}

OpenLayer::OpenLayer(Weights& weights, const Layer& layer, Access access, Writes writes)
    : weights_(weights), layer_(layer) {
  if (access != Access::kGradients && layer.frozen_unit >= 0) frozen_ = weights.acquire(layer.frozen_unit);
  if (access != Access::kGradients && layer.trained_unit >= 0) trained_ = weights.acquire(layer.trained_unit);
  if (access != Access::kWeights && layer.trained_unit >= 0) gradients_ = weights.gradients(layer.trained_unit, writes);
}

void OpenLayer::close() {
  if (frozen_) weights_.release(layer_.frozen_unit);
  if (trained_) weights_.release(layer_.trained_unit);
  if (gradients_.values) weights_.hand_over(layer_.trained_unit);
  frozen_ = trained_ = {};
  gradients_ = {};
}

Tensor OpenLayer::weight(Slot slot, Kind kind) const {
  const Layer::Matrix& matrix = layer_[slot][kind];
  return view_of(matrix.trains ? trained_ : frozen_, matrix);
}

Tensor OpenLayer::gradient(Slot slot, Kind kind) const {
  const Layer::Matrix& matrix = layer_[slot][kind];
  return matrix.trains ? view_of(gradients_.values, matrix) : Tensor{};
}

Tensor OpenLayer::padded(Tensor t, Kind kind) {
  if (kind == Kind::kBias) t.cols = t.stride = round_up(t.cols, kVocabularyMultiple);
  if (kind == Kind::kWeight) t.rows = round_up(t.rows, kVocabularyMultiple);
  return t;
}

op::Norm OpenLayer::norm(Slot slot, const Architecture& architecture, const Tensor& out, const Tensor& inverse_rms,
                         const Tensor& in) const {
  return {.out = out,
          .inverse_rms = inverse_rms,
          .in = in,
          .weight = weight(slot),
          .epsilon = architecture.norm_epsilon,
          .centred = architecture.centred_norm,
          .bias = weight(slot, Kind::kBias)};
}

op::NormBackward OpenLayer::norm_backward(Slot slot, const op::Norm& forward, const Tensor& d_in,
                                          const Tensor& d_out) const {
  return {.d_in = d_in,
          .d_weight = gradient(slot),
          .d_out = d_out,
          .in = forward.in,
          .inverse_rms = forward.inverse_rms,
          .weight = forward.weight,
          .centred = forward.centred,
          .d_bias = gradient(slot, Kind::kBias)};
}

}  // namespace trireme
