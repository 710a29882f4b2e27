#pragma once

// What the attention kernels share. A block owns some rows of one head of one sample, and streams the other side past
// them: it owns queries in the forward pass and for d_q, and keys for d_k and d_v. So each result is summed by one
// thread in one order, at the price of working out the weights twice in the backward pass. Where sums
// may be reordered, the blocks that own keys add to d_q as well, with atomics.
//
// Queries and keys are numbered from the start of their sample. Scores are in units of log 2.

#include "device/cuda/kernels/dropout.cuh"
#include "device/cuda/kernels/runs.cuh"

namespace trireme::cuda::kernels {

inline constexpr int kAttentionWarps = 4;
inline constexpr int kAttentionThreads = kAttentionWarps * kLanes;

enum class Own { kQueries, kKeys };

struct Range {
  int begin;
  int end;

  TRIREME_DEVICE bool has(int i) const { return i >= begin && i < end; }
};

struct Problem {
  explicit Problem(const op::Attention& forward)
      : op(forward),
        dropper(forward.dropout),
        head_size(static_cast<int>(forward.head_size)),
        heads(static_cast<int>(forward.heads())),
        group(static_cast<int>(forward.heads() / forward.kv_heads())),
        heads_per_key_block(group),
        past(static_cast<int>(forward.past())),
        block(static_cast<int>(forward.block)),
        per_block(((uint64_t{1} << 32) + block - 1) / block),
        window(block * static_cast<int>(forward.window > 0 ? smaller(forward.window, forward.k.rows) : forward.k.rows)),
        ahead(forward.causal ? 0 : window - block),
        scale(forward.score_scale()),
        cap(forward.soft_cap * kLog2E),
        per_cap(cap > 0 ? 1 / cap : 0) {}

  constexpr int heads_of(Own own) const { return own == Own::kKeys ? heads / heads_per_key_block : heads; }
  int64_t blocks(Own own, int rows) const { return count_slots(op.sample_starts, op.q.rows, rows) * heads_of(own); }

  TRIREME_DEVICE float slope(int head) const { return given(op.slopes) ? float_at(op.slopes, 0, head) * kLog2E : 0; }
  TRIREME_DEVICE uint32_t row_key(int32_t token, int head) const {
    return dropper.row_key(token, op.first_head + head);
  }

  TRIREME_DEVICE int block_start(int row) const { return static_cast<int>(row * per_block >> 32) * block; }

  op::Attention op;
  Dropper dropper;
  int head_size;
  int heads;
  int group;
  int heads_per_key_block;  // query heads: the whole group, or one
  int past;
  int block;
  uint64_t per_block;  // its reciprocal in units of 2^-32, rounded up, which is exact for 2^25 rows
  int window;          // how many keys a query sees up to the end of its own block
  int ahead;           // and after it
  float scale;
  float cap;      // of the scores; 0 for none
  float per_cap;  // its reciprocal, or 0
};

struct BackwardProblem {
  Problem forward;
  Tensor d_q;
  Tensor d_k;
  Tensor d_v;
  Tensor d_out;
  Tensor expected;  // [T, H] fp32: d_out . out, which is the weighted mean of the gradients of a query's weights
  // In fp32, for atomics. The last two are given if a key's gradients come from several blocks.
  Tensor d_q_sum;
  Tensor d_k_sum;
  Tensor d_v_sum;
};

// A block's share of a sample, whose length does not count its past.
template <Own kOwn>
struct Share : RunSlot {
  // The longest work goes first: late queries, and early keys.
  TRIREME_DEVICE Share(const Problem& problem, int rows)
      : RunSlot(
            problem.op.sample_starts, rows,
            static_cast<int>(kOwn == Own::kQueries ? gridDim.x - 1 - blockIdx.x : blockIdx.x) / problem.heads_of(kOwn)),
        p(problem),
        head(static_cast<int>(blockIdx.x) % problem.heads_of(kOwn)) {}

  // The other side's rows that an owned row meets. Both ends rise with the row.
  TRIREME_DEVICE Range met_by(int row) const {
    const int start = p.block_start(row);
    if (kOwn == Own::kKeys) return {larger(0, start - p.ahead), smaller(length, start + p.window)};
    return {larger(0, p.past + start + p.block - p.window), p.past + smaller(length, start + p.block + p.ahead)};
  }
  // Those that any, and that all, of `count` owned rows meet.
  TRIREME_DEVICE Range met_by_any(int row, int count) const {
    if (row >= length) return {0, 0};
    return {met_by(row).begin, met_by(smaller(row + count, length) - 1).end};
  }
  TRIREME_DEVICE Range met_by_all(int row, int count) const {
    return {met_by(smaller(row + count, length) - 1).begin, met_by(row).end};
  }
  // The head whose rows it owns. For keys, `head` counts blocks.
  TRIREME_DEVICE int own_head() const { return kOwn == Own::kKeys ? head * p.heads_per_key_block / p.group : head; }
  // The other side's heads.
  TRIREME_DEVICE Range other_heads() const {
    return kOwn == Own::kKeys ? Range{head * p.heads_per_key_block, (head + 1) * p.heads_per_key_block}
                              : Range{head / p.group, head / p.group + 1};
  }
  TRIREME_DEVICE int distance(int row, int other) const {
    return kOwn == Own::kKeys ? other - row : p.past + row - other;
  }

  const Problem& p;
  int head;
};

// Takes the largest score so far to `max`, and returns the factor for what has been summed so far. Until a row has
// met a key, its largest score is the lowest float, which unlike minus infinity can be subtracted from itself.
inline constexpr float kNoScore = std::numeric_limits<float>::lowest();
TRIREME_DEVICE float raise_max(float& max, float score) {
  const float before = max;
  max = fmaxf(max, score);
  return fast_exp2(before - max);
}

void launch_fp32(const Problem& problem, const Queue& queue);
void launch_fp32(const BackwardProblem& problem, const Queue& queue);
void launch_flash(const Problem& problem, const Queue& queue);
void launch_flash(const BackwardProblem& problem, const Queue& queue);

}  // namespace trireme::cuda::kernels
