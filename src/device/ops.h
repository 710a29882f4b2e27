#pragma once

// Everything that a device computes. An op is plain data: views of memory that the caller owns.
//
// Shapes: T tokens, W model width, H query heads, G key heads, D head size, F MLP width, N targets, V vocabulary.
// "float" is fp32 or bf16, chosen per tensor unless tensors are said to be alike; arithmetic is in fp32 or better.
// Rows may be strided. `+=` marks an output that is added to; other outputs are overwritten without being read.

#include <cstdint>
#include <variant>

#include "base/tensor.h"
#include "device/dither.h"

namespace trireme::op {

struct Zero {
  Tensor out;
};

// Converts between float dtypes, rounding to nearest; any other dtype is copied as it is. It is the only op that
// may join host and device memory, and then both sides are dense and alike.
struct Copy {
  Tensor out;
  Tensor in;
};

// out = a + b. `out` may be `a`.
struct Add {
  Tensor out;
  Tensor a;
  Tensor b;
};

// out = a b + bias.
struct Matmul {
  Tensor out;  // [M, N], like a or fp32
  Tensor a;    // [M, K], or [K, M] if transposed
  Tensor b;    // [K, N], or [N, K] if transposed; like a
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;  // += into an fp32 `out`
  Tensor bias;              // [1, N] like a; optional

  int64_t depth() const { return transpose_a ? a.rows : a.cols; }
};

struct SumRows {
  Tensor sum;  // [1, C] fp32 +=
  Tensor in;   // [T, C]
};

// out[i] = table[indices[i] - first_index], or zeros where the table has no such row.
struct GatherRows {
  Tensor out;      // [N, C]
  Tensor table;    // [R, C]
  Tensor indices;  // [1, N] int32
  int64_t first_index = 0;
};

// The gradient of GatherRows. Repeated indices are added in the order of the rows.
struct ScatterAddRows {
  Tensor table;    // [R, C] +=
  Tensor in;       // [N, C]
  Tensor indices;  // [1, N] int32
  int64_t first_index = 0;
  int64_t skipped_index = -1;  // gets nothing
};

// x = in + addend; out = weight * x / sqrt(mean(x^2) + epsilon), per row.
struct RmsNorm {
  Tensor out;          // [T, W]
  Tensor inverse_rms;  // [T, 1] fp32, for the backward pass
  Tensor sum;          // [T, W]; receives x. Given if and only if `addend` is
  Tensor in;           // [T, W]
  Tensor addend;       // [T, W]; optional
  Tensor weight;       // [1, W]
  float epsilon = 0;
};

struct RmsNormBackward {
  Tensor d_in;         // [T, W] +=, because the residual path's gradient is already there
  Tensor d_weight;     // [1, W] fp32 +=
  Tensor d_out;        // [T, W]
  Tensor in;           // [T, W]: x
  Tensor inverse_rms;  // [T, 1] fp32
  Tensor weight;       // [1, W]
};

// Rotates features i and i + D/2 of every head, in place: the half-split layout of Hugging Face weights.
struct Rope {
  Tensor heads;           // [T, any * D]
  Tensor positions;       // [1, T] int32, rows of the table
  Tensor table;           // [positions, D] fp32: D/2 cosines, then D/2 sines
  bool backward = false;  // applies the transpose, which turns a gradient back
};

// Causal softmax attention inside each sample, with scores scaled by 1/sqrt(D). Query head h uses key head h / (H/G).
struct Attention {
  static constexpr int64_t kMaxHeadSize = 256;
  static constexpr int64_t kMaxGroup = 256;  // H / G

  Tensor out;            // [T, H * D] like q
  Tensor log_sum_exp;    // [T, H] fp32, of the scaled scores
  Tensor q;              // [T, H * D]
  Tensor k;              // [past + T, G * D] like q. `past` keys, from a cache, need there to be one sample
  Tensor v;              // [past + T, G * D] like q
  Tensor sample_starts;  // [1, samples + 1] int32, rising from 0 to T
  int64_t head_size = 0;

  int64_t heads() const { return q.cols / head_size; }
  int64_t key_heads() const { return k.cols / head_size; }
  int64_t past() const { return k.rows - q.rows; }
};

struct AttentionBackward {
  Tensor d_q;         // like q
  Tensor d_k;         // like k
  Tensor d_v;         // like v
  Tensor scratch;     // [T, H * (D + 1)] fp32, dense
  Tensor d_out;       // like out
  Attention forward;  // as it ran, with no past
};

// out = silu(gate) * up.
struct SwiGlu {
  Tensor out;      // [T, F]
  Tensor gate_up;  // [T, 2F]: gate, then up
};

struct SwiGluBackward {
  Tensor d_gate_up;  // [T, 2F]; may be `gate_up`
  Tensor d_out;      // [T, F]
  Tensor gate_up;    // [T, 2F]
};

// Cross-entropy comes in parts, so that the vocabulary can be cut into slices, between ranks or to suit a
// cache. This is the first: what one slice knows about each row.
struct SummariseLogits {
  enum Column {
    kMax,
    kSumExp,       // of logit - max
    kTargetLogit,  // 0 if the target is not in the slice
    kTargetLeads,  // 1 if the target is the first of the slice's largest logits, else 0
    kColumns
  };

  Tensor summary;  // [N, kColumns] fp32
  Tensor logits;   // [N, V] for ids from first_id on
  Tensor targets;  // [1, N] int32; a negative id marks a filler row
  int64_t first_id = 0;
};

// Joins the slices' summaries into those of the whole vocabulary.
struct CrossEntropy {
  enum Total { kLoss, kCorrect, kTotals };

  Tensor totals;     // [1, kTotals] fp64 +=: the summed loss, and the rows whose target is the first largest logit
  Tensor whole;      // [N, kColumns] fp32
  Tensor summaries;  // [slices * N, kColumns] fp32, slice after slice in the order of their ids
  Tensor targets;    // [1, N] int32
};

// Replaces a slice's logits by `scale` times the gradient of the summed loss.
struct CrossEntropyBackward {
  Tensor logits;   // [N, V] for ids from first_id on
  Tensor whole;    // [N, kColumns] fp32
  Tensor targets;  // [1, N] int32
  int64_t first_id = 0;
  float scale = 1;
};

struct Accumulate {
  Tensor sum;  // [1, C] +=; bf16 is rounded by `dither`
  Tensor in;   // [1, C]
  Dither dither;
};

struct SumSquares {
  Tensor total;  // [1, 1] fp64 +=
  Tensor in;     // [1, C]
};

// One step of torch.optim.AdamW on the gradient times `gradient_scale`. All tensors are [1, C].
struct AdamW {
  Tensor master;    // updated; this and the next two, if bf16, are rounded by `dither`
  Tensor mean;      // updated
  Tensor variance;  // updated
  Tensor rounded;   // optional; receives the stored master, rounded to nearest
  Tensor gradient;
  double learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  double gradient_scale = 1;
  int64_t step = 1;  // from 1, for the bias correction
  Dither dither;
};

}  // namespace trireme::op

namespace trireme {

// A back end visits this, so one that lacks an op does not compile.
using Op = std::variant<op::Zero, op::Copy, op::Add, op::Matmul, op::SumRows, op::GatherRows, op::ScatterAddRows,
                        op::RmsNorm, op::RmsNormBackward, op::Rope, op::Attention, op::AttentionBackward, op::SwiGlu,
                        op::SwiGluBackward, op::SummariseLogits, op::CrossEntropy, op::CrossEntropyBackward,
                        op::Accumulate, op::SumSquares, op::AdamW>;

// Throws if the op's shapes or dtypes break the contract written above.
void check_contract(const Op& op);

}  // namespace trireme
