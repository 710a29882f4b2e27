#include "model/open_layer.h"

namespace trireme {
namespace {

Tensor view_of(const Tensor& unit, const Module::Matrix& matrix) {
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
  if (gradients_.values) weights_.reduce(layer_.trained_unit);
  frozen_ = trained_ = {};
  gradients_ = {};
}

Tensor OpenLayer::weight(const Module& module, Kind kind) const {
  const Module::Matrix& matrix = module[kind];
  return view_of(matrix.trains ? trained_ : frozen_, matrix);
}

Tensor OpenLayer::gradient(const Module& module, Kind kind) const {
  const Module::Matrix& matrix = module[kind];
  return matrix.trains ? view_of(gradients_.values, matrix) : Tensor{};
}

Tensor OpenLayer::padded(Tensor t, Kind kind) {
  if (kind == Kind::kBias) t.cols = t.stride = round_up(t.cols, kVocabularyMultiple);
  if (kind == Kind::kWeight) t.rows = round_up(t.rows, kVocabularyMultiple);
  return t;
}

}  // namespace trireme
