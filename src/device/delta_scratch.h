#pragma once

// The delta rule in chunks of C tokens, as the CPU and CUDA back ends compute it. For one head and chunk, with S the
// state at its start, g the running sum of log alpha, e = exp(g), f = exp(g[last] - g), and D[i, j] = exp(g[i] - g[j])
// for j <= i:
//
//   T = (I + strictly lower part of beta (K K' . D))^-1      P = Q K' . D
//   R = beta (V - e K S)                                     U = T R: what each token writes to the state
//   out = scale (e Q S + P U)                                next S = e[last] S + K' (f U)
//
// Backwards, with dO the output's gradient times the scale, and dS that of the next state:
//
//   dR = T' (P' dO + f K dS)                                 earlier dS = e[last] dS + Q' (e dO) - K' (beta e dR)
//   A = -(strictly lower part of dR U' . D)                  B = dO U' . D
//   dQ = e dO S' + B K                                       G = -e dR S' + A K
//   Z = f U dS'                                              N = Z + (beta A)' K + B' Q
//   dK = beta G + N          dV = beta dR                    d beta = dR . V + K . G, by rows
//   dg = Q . dQ + beta K . G - K . N, by rows; the last row also gets the sum of K . Z and of e[last] S . dS

#include "device/delta_ops.h"

namespace trireme {

// The parts of DeltaRule::scratch, in the dtype of q. A forward pass has only the first two.
struct DeltaScratch {
  struct Sizes {
    DType dtype;
    int64_t tokens;
    int64_t heads;
    int64_t key_size;
    int64_t value_size;
  };

  // In fp32 elements.
  static int64_t size(const Sizes& sizes, bool backward) { return DeltaScratch(0, sizes, backward).bytes / 4; }
  static Sizes sizes_of(const op::DeltaRule& op) {
    return {op.q.dtype, op.q.rows, op.heads(), op.key_size, op.value_size()};
  }

  DeltaScratch(const op::DeltaRule& op, bool backward) : DeltaScratch(op.scratch.address, sizes_of(op), backward) {}
  DeltaScratch(uintptr_t address, const Sizes& sizes, bool backward) {
    const auto take = [&](int64_t rows, int64_t cols) {
      const Tensor part{address + bytes, sizes.dtype, Place::kDevice, rows, cols, cols};
      bytes += round_up(part.bytes(), 256);
      return part;
    };
    for (Tensor* part : {&inverses, &scores}) *part = take(sizes.tokens, sizes.heads * op::DeltaRule::kChunk);
    if (!backward) return;
    for (Tensor* part : {&writes, &d_targets}) *part = take(sizes.tokens, sizes.heads * sizes.value_size);
    for (Tensor* part : {&states, &d_states})
      *part = take(divide_up(sizes.tokens, op::DeltaRule::kChunk) * sizes.heads * sizes.key_size, sizes.value_size);
  }

  Tensor inverses;   // T
  Tensor scores;     // P
  Tensor writes;     // U
  Tensor d_targets;  // dR
  // [chunks * H * K, V]: S and its gradient. Chunks that do not start a sample begin at least C tokens apart, so the
  // one that begins at token t has place t / C. The others need none.
  Tensor states;
  Tensor d_states;
  int64_t bytes = 0;
};

}  // namespace trireme
