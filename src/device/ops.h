#pragma once

// Everything that a device computes. An op is plain data: views of memory that the caller owns.
//
// Shapes: T tokens, W model width, H query heads, G KV heads, D head size, F MLP width, N targets, V vocabulary.
// "float" is fp32 or bf16, chosen per tensor unless tensors are said to be alike; arithmetic is in fp32 or better.
// Rows may be strided. `+=` marks an output that is added to; other outputs are overwritten without being read.

#include <cmath>
#include <cstdint>
#include <optional>
#include <variant>

#include "base/tensor.h"
#include "device/decoding_ops.h"
#include "device/delta_ops.h"
#include "device/dither.h"
#include "device/drop_mask.h"
#include "device/expert_ops.h"
#include "device/loss_ops.h"
#include "device/performer_ops.h"
#include "device/quantized_rows.h"
#include "device/segments.h"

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

// out = factor * in. `out` may be `in`. On a gradient, it is its own backward pass.
struct Scale {
  Tensor out;
  Tensor in;
  float factor = 1;
  Tensor by;  // [1, 1]; optional, a further factor
};

// out = a b + bias, or out = scale a b.
struct Matmul {
  Tensor out;  // [M, N], like a or fp32
  Tensor a;    // [M, K], or [K, M] if transposed
  Tensor b;    // [K, N], or [N, K] if transposed; like a
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;  // +=
  Tensor bias;              // [1, N] like a; optional
  float scale = 1;

  int64_t depth() const { return transpose_a ? a.rows : a.cols; }
};

struct SumRows {
  Tensor sum;  // [1, C] +=, rounded once
  Tensor in;   // [T, C]
};

// The gradient of Scale's `by`.
struct SumProducts {
  Tensor sum;  // [1, 1] += the sum of a * b over all elements, rounded once
  Tensor a;    // [T, C]
  Tensor b;    // [T, C]
};

// out[i] = table[indices[i] - first_index], or zeros where the table has no such row.
struct GatherRows {
  Tensor out;      // [N, C]
  Tensor table;    // [R, C]
  Tensor indices;  // [1, N] int32
  int64_t first_index = 0;
  bool accumulate = false;  // +=
};

// The gradient of GatherRows. Repeated indices are added in the order of the rows.
struct ScatterAddRows {
  static constexpr int64_t kRowsAtOnce = 8192;

  Tensor table;    // [R, C] +=
  Tensor in;       // [N, C]
  Tensor indices;  // [1, N] int32
  int64_t first_index = 0;
  int64_t skipped_index = -1;  // gets nothing
  // For a bf16 table that holds a sum. Of the n-th kRowsAtOnce rows, those with one index are added up first. Their
  // sum is then rounded into the table by the Dither of this key, as tensor n at the logical index `index` * C +
  // column.
  std::optional<uint32_t> dither_key;

  bool is_dithered() const { return dither_key && table.dtype == DType::kBF16; }
};

// Time2Vec. With p = time * weight + bias, a row gets gain * sin(p) or gain * cos(p), and in its last column gain * p.
// A time of thousands of days is many turns, so the weights are fp32, and p loses its whole turns before it is rounded.
struct Time2Vec {
  Tensor out;        // [T, W] fp32 +=
  Tensor times;      // [1, T] int32, of at most 2^24 either way
  Tensor positions;  // [1, T] int32, within their samples
  Tensor weight;     // [1, W] fp32, as is the next
  Tensor bias;
  Tensor gain;  // [1, 1] fp32
  bool cosine = false;
  int32_t first_position = 0;  // earlier tokens get nothing
};

struct Time2VecBackward {
  Tensor d_weight;  // each +=, rounded once; optional
  Tensor d_bias;
  Tensor d_gain;
  Time2Vec forward;  // with the gradient of `out` in its place
};

// out = in * mask.gain() where the mask keeps it, else 0. On a gradient, it is its own backward pass.
struct Dropout {
  Tensor out;  // [T, C]; may be `in`
  Tensor in;   // [T, C]
  DropMask mask;
  int64_t first_feature = 0;  // the logical feature of the first column
};

// RMSNorm, or LayerNorm if `centred`. With x = in + addend, and y = x or x - mean(x):
// out = (weight_offset + weight) * y / sqrt(mean(y^2) + epsilon) + bias. A row is n stretches of C columns, each
// normed by itself: one for the residual stream, or one per head.
struct Norm {
  Tensor out;          // [T, n * C]; may be `in`
  Tensor inverse_rms;  // [T, n] fp32, of y, for the backward pass
  Tensor sum;          // [T, n * C]; receives x. Given if and only if `addend` is
  Tensor in;           // [T, n * C]
  Tensor addend;       // [T, n * C]; optional
  Tensor weight;       // [1, C]
  float epsilon = 0;
  bool centred = false;
  Tensor bias;     // [1, C]; optional
  Tensor rounded;  // [T, n * C]; optional, receives `out` again in a dtype of its own
  float weight_offset = 0;
};

struct NormBackward {
  Tensor d_in;         // [T, n * C]
  Tensor d_weight;     // [1, C] +=, rounded once; optional
  Tensor d_out;        // [T, n * C]
  Tensor in;           // [T, n * C]: x
  Tensor inverse_rms;  // [T, n] fp32
  Tensor weight;       // [1, C]
  bool centred = false;
  Tensor d_bias;           // as `d_weight`
  bool accumulate = true;  // += into `d_in`, which holds the residual path's gradient. If not, `d_in` may be `d_out`
  Tensor d_rounded;        // [T, n * C]; optional: the gradient of Norm::rounded, which counts with `d_out`
  Tensor rounded;          // [T, n * C]; optional, receives `d_in` again in a dtype of its own
  float weight_offset = 0;
};

// Rotates features i and i + R/2 among the first R of every head, in place: the half-split layout of Hugging Face
// weights.
struct Rope {
  Tensor heads;           // [T, any * D]
  Tensor positions;       // [1, T] int32, rows of the table
  Tensor table;           // [positions, R] fp32: R/2 cosines, then R/2 sines
  bool backward = false;  // applies the transpose, which turns a gradient back
  int64_t head_size = 0;  // D, which is R or more
};

// Softmax attention inside each sample. Query head h uses KV head h / (H/G). The score of query t for key s is
// scale * q.k, which is then soft-capped or else lowered by slopes[h] * (t - s). Dropout falls on the softmax's
// weights.
struct Attention {
  static constexpr int64_t kMaxHeadSize = 512;
  static constexpr int64_t kMaxBlock = 128;

  // The most query heads for a KV head.
  static constexpr int64_t max_group(int64_t head_size) { return head_size > 256 ? 128 : 256; }

  Tensor out;            // [T, H * D] like q
  Tensor log_sum_exp;    // [T, H] fp32, of the scores
  Tensor q;              // [T, H * D]
  Tensor k;              // [past + T, G * D] like q. `past` keys, from a cache, need there to be one sample
  Tensor v;              // [past + T, G * D] like q
  Tensor sample_starts;  // [1, samples + 1] int32, rising from 0 to T
  int64_t head_size = 0;
  bool causal = true;      // otherwise a query sees both ways, and there is no past or slope
  int64_t window = 0;      // a query sees only keys that are fewer positions away than this; 0 for all
  float scale = 0;         // 0 for 1 / sqrt(D)
  Tensor slopes;           // [1, H] fp32, for ALiBi; optional
  DropMask dropout;        // needs there to be no past
  int64_t first_head = 0;  // among those of all ranks, for `dropout`
  float soft_cap = 0;      // c, which takes a score x to c tanh(x / c); 0 for none
  int64_t block = 1;       // a two-way window counts whole blocks of this many positions, from the sample's start

  // With a window, the query at this position of its sample sees no key outside [first_seen, end_seen).
  constexpr int64_t first_seen(int64_t position) const { return (position / block + 1 - window) * block; }
  constexpr int64_t end_seen(int64_t position) const { return (position / block + window) * block; }

  float score_scale() const { return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(head_size)); }
  int64_t heads() const { return q.cols / head_size; }
  int64_t kv_heads() const { return k.cols / head_size; }
  int64_t past() const { return k.rows - q.rows; }

  // How many pairs of a query and a key one head has in a sample.
  static constexpr int64_t pairs(int64_t length, bool causal, int64_t window) {
    const int64_t seen = window > 0 && window < length ? window : length;
    const int64_t one_way = seen * (seen + 1) / 2 + (length - seen) * seen;
    return causal ? one_way : 2 * one_way - length;
  }
  // The same under this op's mask. A last block that is not whole counts as if it were.
  constexpr int64_t pairs(int64_t length) const {
    const int64_t in_blocks = pairs(divide_up(length, block), causal, window) * block * block;
    return in_blocks < length * length ? in_blocks : length * length;
  }
};

struct AttentionBackward {
  Tensor d_q;         // like q
  Tensor d_k;         // like k
  Tensor d_v;         // like v
  Tensor scratch;     // fp32, dense: T * H * (D + 1) elements or more; see attention_scratch.h
  Tensor d_out;       // like out
  Attention forward;  // as it ran, with no past
};

// Makes an Attention's results those of a softmax that has one more score for each head, with no value.
// AttentionBackward needs nothing else than these results.
struct AddSinks {
  Tensor out;          // [T, H * D], updated
  Tensor log_sum_exp;  // [T, H] fp32, updated
  Tensor sinks;        // [1, H]
};

struct SinksBackward {
  Tensor d_sinks;  // [1, H] +=, rounded once
  Tensor d_out;
  AddSinks forward;  // as it ran
};

enum class Function {
  kSilu,
  kGelu,      // exact, by erf
  kGeluTanh,  // GPT-2's approximation
  kRelu,
  kClamp,    // to [-limit, limit], with the limit rounded to the dtype of `in`. Its slope at the limit is 0, so the
             // backward pass may be given the output in place of the input
  kSoftCap,  // limit * tanh(x / limit)
  kSigmoid,
  kIdentity,
  // gpt-oss's: g sigmoid(1.702 g) with g = min(x, limit). It also takes `up` to 1 + its clamp to [-limit, limit].
  kClampedSwish,
};

// out = function(in), or function(gate) * up if `in` is twice as wide or `up` is given.
struct Activation {
  Tensor out;  // [T, F]; may be `in`
  Tensor in;   // [T, F], or [T, 2F]: gate, then up
  Function function = Function::kSilu;
  float limit = 0;
  Tensor up;  // [T, F]; optional

  bool gated() const { return up || in.cols != out.cols; }
  // The same with its `up` apart, if it has one.
  Activation apart() const {
    if (in.cols == out.cols) return *this;
    return {out, in.col_range(0, out.cols), function, limit, in.col_range(out.cols, out.cols)};
  }
  float rounded_limit() const { return in.dtype == DType::kBF16 ? BFloat16::from(limit).to_float() : limit; }
};

struct ActivationBackward {
  Tensor d_in;   // shaped as `in`; may be `in` or `d_out`
  Tensor d_out;  // [T, F]
  Tensor in;
  Function function = Function::kSilu;
  float limit = 0;
  Tensor up;
  Tensor d_up;  // given with `up`; may be it or `d_out`

  Activation forward() const { return {d_out, in, function, limit, up}; }
  ActivationBackward apart() const {
    if (in.cols == d_out.cols) return *this;
    const Activation halves = forward().apart();
    return {d_in.col_range(0, d_out.cols),         d_out, halves.in, function, limit, halves.up,
            d_in.col_range(d_out.cols, d_out.cols)};
  }
};

struct RowWeights {
  Tensor values;  // [1, any] fp32
  Tensor slots;   // [1, T] int32, optional: which of the values is each row's. No two rows have the same
  Tensor count;   // [1, 1] int32, optional: later rows are not touched
};

// An Activation, of which each row is multiplied by a weight.
struct WeightedActivation {
  Activation activation;
  RowWeights weights;
};

struct WeightedActivationBackward {
  ActivationBackward activation;
  RowWeights weights;
  Tensor d_weights;  // like the weights' values; written only where a row has its weight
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
  Tensor weights;    // [1, N] fp32, optional: of each row's loss
  Tensor log_probabilities;  // [1, N] fp32, optional: receives the targets', and 0 for filler
};

// Replaces a slice's logits by `scale` times the gradient of the summed loss.
struct CrossEntropyBackward {
  Tensor logits;   // [N, V] for ids from first_id on
  Tensor whole;    // [N, kColumns] fp32
  Tensor targets;  // [1, N] int32
  int64_t first_id = 0;
  float scale = 1;
  Tensor weights;  // [1, N] fp32, optional: of each row's loss
  // Unless it is 0, the logits came out of Function::kSoftCap with this limit, and the gradient is that of its input.
  float soft_cap = 0;
  // For logits of the whole vocabulary: `whole` is first written, as by SummariseLogits, so a row is fetched only once.
  bool summarises = false;

  SummariseLogits summary() const { return {whole, logits, targets, first_id}; }
};

// The ops from here on work on the segments of flat buffers, so that a unit takes one launch.
struct Accumulate {
  Tensor sum;  // [1, C] +=; bf16 is rounded by the segment's dither
  Tensor in;   // [1, C]
  Segments segments;
};

struct SumSquares {
  Tensor total;  // [1, 1] fp64 +=
  Tensor in;     // [1, C]
  Segments segments;
};

// One step of torch.optim.AdamW on the gradient times `gradient_scale`. All tensors are [1, C].
struct AdamW {
  Tensor master;    // updated; this and the next two, if bf16, are rounded by the segment's dither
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
  Segments segments;
};

// One step of Lion, with g the gradient times `gradient_scale`: the master decays as in AdamW and moves against the
// sign of beta1 mean + (1 - beta1) g; then the mean becomes beta2 mean + (1 - beta2) g. Tensors are as in AdamW.
struct Lion {
  Tensor master;
  Tensor mean;
  Tensor rounded;
  Tensor gradient;
  double learning_rate = 0;
  double beta1 = 0;
  double beta2 = 0;
  double weight_decay = 0;
  double gradient_scale = 1;
  Segments segments;
};

}  // namespace trireme::op

namespace trireme {

// A back end visits this, so one that lacks an op does not compile.
using Op = std::variant<
    op::Zero, op::Copy, op::Add, op::Scale, op::Matmul, op::SumRows, op::GatherRows, op::ScatterAddRows, op::Dropout,
    op::Norm, op::NormBackward, op::Rope, op::Attention, op::AttentionBackward, op::Activation, op::ActivationBackward,
    op::SummariseLogits, op::CrossEntropy, op::CrossEntropyBackward, op::Accumulate, op::SumSquares, op::AdamW,
    op::Lion, op::AddSinks, op::SinksBackward, op::WeightedActivation, op::WeightedActivationBackward, op::CausalConv,
    op::CausalConvGradient, op::DeltaGates, op::DeltaGatesBackward, op::DeltaRule, op::DeltaRuleBackward, op::Route,
    op::RouteBackward, op::BalanceLoss, op::SortByExpert, op::ExpertMatmul, op::ExpertWeightGradient,
    op::ExpertBiasGradient, op::CombineRows, op::CachedAttention, op::DrawTokens, op::PairLoss, op::ClassLoss,
    op::SumProducts, op::Time2Vec, op::Time2VecBackward, op::Performer, op::PerformerBackward, op::Dequantize>;

// Throws if the op's shapes or dtypes break the contract written above.
void check_contract(const Op& op);

}  // namespace trireme
