#pragma once

#include <optional>

#include "model/transform.h"

namespace trireme {

// A ClassifierSpec at work. Every tensor-parallel rank runs all of it, and passes back an equal share of the gradients.
class Classifier {
 public:
  // Its R rows are a microbatch's texts and then filler, up to a multiple of this.
  static constexpr int64_t kRowMultiple = 8;

  struct Pooling {
    Tensor tokens;  // [1, N] int32: those that are pooled, or -1
    Tensor texts;   // [1, N] int32: the row of each, or -1
    Tensor shares;  // [1, R] fp32: one over the row's tokens
    Tensor draws;   // [1, R] int32: DropMask's tokens; not given in a pass that drops nothing
  };

  Classifier(Arena& arena, Buffers& buffers, int tensor_degree, const ClassifierSpec& spec, int64_t width,
             const Layer& ending, const PassSettings& settings);

  // Returns [R, classes] fp32, until the next call.
  Tensor logits(const HeadPass& pass, const Pooling& pooling);
  // Zeros [R, classes], for the loss to write its gradient to before `backward`.
  Tensor clear_gradient(const Pooling& pooling);
  void backward(const HeadPass& pass, const Pooling& pooling);

 private:
  void drop(const Tensor& values, const Pooling& pooling, DropSite site) const;

  Device& device_;
  const ClassifierSpec& spec_;
  const Module& module_;
  int degree_;
  std::optional<Transform> transform_;
  Tensor chosen_;    // [T, W]: the pooled tokens' rows, and later their gradients
  Tensor sums_;      // [R, W] fp32, and later their gradients
  Tensor pooled_;    // [R, W]
  Tensor features_;  // [R, W]
  Tensor logits_;
  Tensor d_logits_;
};

}  // namespace trireme
