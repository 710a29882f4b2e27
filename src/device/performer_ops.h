#pragma once

// Performer's attention, through positive random features; see ops.h for the conventions.

#include <cmath>

#include "base/tensor.h"

namespace trireme::op {

// In each head of each sample, with x = u / D^(1/4) for a query or a key u:
//   phi(u) = exp(features x - |x|^2 / 2 - max) + epsilon
//   out = phi(q)^T (sum over the keys of phi(k) v^T) / phi(q)^T (sum over the keys of phi(k))
// `max` is the largest element of `features x`: a query's own, or that of all the keys. It gets no gradient, though it
// cancels only if `epsilon` is 0.
struct Performer {
  static constexpr int64_t kMaxHeadSize = 64;
  static constexpr int64_t kMostFeatures = 1024;
  enum Statistic { kQueryMax, kKeyMax, kDenominator, kStatistics };

  Tensor out;            // [T, H * D] like q
  Tensor statistics;     // [T, H * kStatistics] fp32, for the backward pass
  Tensor q;              // [T, H * D]
  Tensor k;              // like q
  Tensor v;              // like q
  Tensor features;       // [M, D]
  Tensor sample_starts;  // as in Attention
  float epsilon = 0;
  int64_t padded_length = 0;  // a shorter sample counts as filled up to this with keys and values of zero

  int64_t heads() const { return q.cols / features.cols; }
  float input_scale() const { return 1 / std::sqrt(std::sqrt(static_cast<float>(features.cols))); }
  // Of one head and one token, in the forward pass.
  static constexpr int64_t flops(int64_t features, int64_t head_size) { return 8 * features * head_size; }
};

struct PerformerBackward {
  Tensor d_q;  // each like its input
  Tensor d_k;
  Tensor d_v;
  Tensor d_out;
  Performer forward;  // as it ran
};

}  // namespace trireme::op
