#pragma once

// The ops of a gated delta layer; see ops.h for the conventions. It has H value heads of V features, and G key heads
// of K features.

#include <cstdint>

#include "base/tensor.h"

namespace trireme::op {

// A depthwise convolution over each token and the N - 1 before it in its sample:
// out[t, c] = sum over j of weight[c, N - 1 - j] * in[t - j, c], for j up to positions[t].
struct CausalConv {
  static constexpr int64_t kMostTaps = 4;

  Tensor out;             // [T, C]
  Tensor in;              // [T, C]
  Tensor weight;          // [C, N], dense
  Tensor positions;       // [1, T] int32, within their samples
  Tensor history;         // [N - 1, C]: the rows before `in`. Needed only if the first position is not 0
  bool backward = false;  // applies the transpose, which takes a gradient back. There is then no history
};

struct CausalConvGradient {
  Tensor d_weight;  // [C, N] +=, rounded once; dense
  Tensor d_out;     // [T, C]
  Tensor in;        // [T, C]
  Tensor positions;
};

// beta = sigmoid(b), and log alpha = -exp(log_rate) * softplus(a + bias).
struct DeltaGates {
  Tensor gates;     // [T, 2H] fp32: beta, then log alpha
  Tensor in;        // [T, 2H]: b, then a
  Tensor log_rate;  // [1, H]
  Tensor bias;      // [1, H]
};

struct DeltaGatesBackward {
  Tensor d_in;        // [T, 2H]
  Tensor d_log_rate;  // [1, H] +=, rounded once; optional
  Tensor d_bias;      // the same
  Tensor d_gates;     // [T, 2H] fp32
  DeltaGates forward;
};

// Each value head has a state S [K, V], which is zero at a sample's start. For each token in turn:
// S = alpha S; then S += beta k (v - S^T k)^T; then out = scale S^T q. Value head h uses key head h / (H/G).
struct DeltaRule {
  static constexpr int64_t kMaxHeadSize = 128;
  static constexpr int64_t kChunk = 64;  // tokens that the fast back ends take at once, with matmuls

  Tensor out;            // [T, H * V] like q
  Tensor q;              // [T, G * K]
  Tensor k;              // like q
  Tensor v;              // [T, H * V] like q
  Tensor gates;          // as in DeltaGates
  Tensor sample_starts;  // as in Attention
  int64_t key_size = 0;
  float scale = 1;
  Tensor scratch;  // fp32, dense; see delta_scratch.h
  Tensor state;    // [H * K, V] fp32, optional: the one sample starts from it, and leaves its own there

  int64_t heads() const { return gates.cols / 2; }
  int64_t value_size() const { return v.cols / heads(); }
  int64_t key_heads() const { return k.cols / key_size; }

  // Of one value head and one token, in the chunked form's forward pass.
  static constexpr int64_t flops(int64_t key_size, int64_t value_size) {
    return 6 * key_size * value_size + 4 * kChunk * (key_size + value_size);
  }
};

struct DeltaRuleBackward {
  Tensor d_q;  // each like its input
  Tensor d_k;
  Tensor d_v;
  Tensor d_gates;
  Tensor d_out;
  DeltaRule forward;  // with no state. Its `out` is not read
};

}  // namespace trireme::op
