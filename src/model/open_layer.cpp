#include "model/open_layer.h"

namespace trireme {
namespace {

Tensor view_of(const Tensor& unit, const Module::Matrix& matrix) {
  return unit && matrix.rows > 0 ? unit.view(matrix.rows, matrix.cols, matrix.offset) : Tensor{};
}

}  // namespace

void OpenLayer::prefetch(Weights& weights, const Layer& layer) {
  for (const int unit : layer.units) {
    if (unit >= 0) weights.prefetch(unit);
  }
}

OpenLayer::OpenLayer(Weights& weights, const Layer& layer, Access access, Writes writes)
    : weights_(weights), layer_(layer) {
  for (int part = 0; part < Layer::kParts && access != Access::kGradients; ++part) {
    if (layer.units[part] >= 0) values_[part] = weights.acquire(layer.units[part]);
  }
  for (const int part : {Layer::kTrained, Layer::kTrainedExperts}) {
    if (access != Access::kWeights && layer.units[part] >= 0)
      gradients_[part] = weights.gradients(layer.units[part], writes);
  }
}

void OpenLayer::close() {
  for (int part = 0; part < Layer::kParts; ++part) {
    if (values_[part]) weights_.release(layer_.units[part]);
  }
  for (int part = 0; part < Layer::kParts; ++part) {
    if (gradients_[part].values) weights_.reduce(layer_.units[part]);
  }
  values_ = {};
  gradients_ = {};
}

Tensor OpenLayer::weight(const Module& module, Kind kind) const {
  return view_of(values_[module[kind].unit], module[kind]);
}

Tensor OpenLayer::gradient(const Module& module, Kind kind) const {
  return view_of(gradients_[module[kind].unit].values, module[kind]);
}

Tensor OpenLayer::padded(Tensor t, Kind kind) {
  if (kind == Kind::kBias) t.cols = t.stride = round_up(t.cols, kVocabularyMultiple);
  if (kind != Kind::kBias) t.rows = round_up(t.rows, kVocabularyMultiple);
  return t;
}

}  // namespace trireme
