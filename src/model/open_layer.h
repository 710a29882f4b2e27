#pragma once

#include "model/parameters.h"
#include "model/weights.h"

namespace trireme {

// A layer's weights and, in a backward pass, its gradients. What the model lacks is "not given", and so is the
// gradient of what is frozen.
class OpenLayer {
 public:
  enum class Access { kWeights, kGradients, kBoth };

  static void prefetch(Weights& weights, const Layer& layer);

  OpenLayer(Weights& weights, const Layer& layer, Access access = Access::kWeights, Writes writes = Writes::kMatrices);
  // Releases the weights, and has the gradients reduced.
  void close();

  // `module` is one of the layer's.
  Tensor weight(const Module& module, Kind kind = Kind::kWeight) const;
  Tensor gradient(const Module& module, Kind kind = Kind::kWeight) const;
  // The same two with their rows of padding, for what has a row per token; see kVocabularyMultiple.
  Tensor padded_weight(const Module& module, Kind kind = Kind::kWeight) const {
    return padded(weight(module, kind), kind);
  }
  Tensor padded_gradient(const Module& module, Kind kind = Kind::kWeight) const {
    return padded(gradient(module, kind), kind);
  }
  // As in UnitGradients.
  bool accumulates() const { return gradients_[Layer::kTrained].accumulate; }
  bool accumulates_experts() const { return gradients_[Layer::kTrainedExperts].accumulate; }
  uint32_t dither_key() const { return gradients_[Layer::kTrained].dither_key; }

 private:
  static Tensor padded(Tensor t, Kind kind);

  Weights& weights_;
  const Layer& layer_;
  std::array<Tensor, Layer::kParts> values_;
  std::array<UnitGradients, Layer::kParts> gradients_;
};

}  // namespace trireme
