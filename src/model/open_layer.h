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
  // Releases the weights, and hands over the gradients.
  void close();

  const Layer& layout() const { return layer_; }
  Tensor weight(Slot slot, Kind kind = Kind::kWeight) const;
  Tensor gradient(Slot slot, Kind kind = Kind::kWeight) const;
  // As in UnitGradients.
  bool accumulates() const { return gradients_.accumulate; }
  uint32_t dither_key() const { return gradients_.dither_key; }
  // The same two with their rows of padding, for what has a row per token; see kVocabularyMultiple.
  Tensor padded_weight(Slot slot, Kind kind = Kind::kWeight) const { return padded(weight(slot, kind), kind); }
  Tensor padded_gradient(Slot slot, Kind kind = Kind::kWeight) const { return padded(gradient(slot, kind), kind); }

  // The slot's norm, and its backward pass, which adds to `d_in`.
  op::Norm norm(Slot slot, const Architecture& architecture, const Tensor& out, const Tensor& inverse_rms,
                const Tensor& in) const;
  op::NormBackward norm_backward(Slot slot, const op::Norm& forward, const Tensor& d_in, const Tensor& d_out) const;

 private:
  static Tensor padded(Tensor t, Kind kind);

  Weights& weights_;
  const Layer& layer_;
  Tensor frozen_;
  Tensor trained_;
  UnitGradients gradients_;
};

}  // namespace trireme
