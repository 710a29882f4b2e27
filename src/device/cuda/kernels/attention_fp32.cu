// Attention in fp32, without tensor cores. A warp owns four rows. For the scores each lane takes one streamed row, and
// for the sums every 32nd feature.

#include "device/cuda/kernels/attention.cuh"

namespace trireme::cuda::kernels {
namespace {

constexpr int kWarpRows = 4;
constexpr int kRows = kAttentionWarps * kWarpRows;
constexpr int kLaneFeatures = op::Attention::kMaxHeadSize / kLanes;

using PerRow = float[kWarpRows];
using Sums = float[kWarpRows][kLaneFeatures];

// Shared memory: the weights, two streamed tiles, and one or two owned tiles. An odd stride spreads a column over the
// banks. Larger heads than kMostStaged would not fit, so their tiles are read where they lie.
constexpr int kMostStaged = 256;
constexpr int stride_for(int head_size) { return head_size > kMostStaged ? 0 : head_size | 1; }
constexpr int shared_bytes(int head_size, int owned_tiles) {
  return (kRows * kLanes + (2 * kLanes + owned_tiles * kRows) * stride_for(head_size)) *
         static_cast<int>(sizeof(float));
}
static_assert(shared_bytes(kMostStaged, 2) <= kLittleSharedBytes);

// Rows past the last repeat it. They meet nothing, so their weights are 0.
struct Tile {
  const float* data;
  int64_t stride;
  int last;

  TRIREME_DEVICE const float* operator[](int row) const { return data + smaller(row, last) * stride; }
};

class Tiles {
 public:
  TRIREME_DEVICE Tiles(int head_size, int origin) : size_(head_size), stride_(stride_for(head_size)), origin_(origin) {}

  // A tile is whole after a barrier. `i` says which of the two it is.
  TRIREME_DEVICE Tile stream(int i, const Tensor& t, int head, int first, int end) const {
    return read(i * kLanes, t, head, first, smaller(end - first, kLanes));
  }
  TRIREME_DEVICE Tile own(int i, const Tensor& t, int head, int first, int end) const {
    return read(2 * kLanes + i * kRows, t, head, first, smaller(end - first, kRows));
  }

  // Of the warp's owned rows with the lane's streamed row.
  TRIREME_DEVICE void dot(PerRow& dots, const Tile& owned, const Tile& streamed) const {
    const float* other = streamed[lane_in_warp()];
    const float* own[kWarpRows];
    TRIREME_EACH(r, kWarpRows) {
      own[r] = owned[warp_in_block() * kWarpRows + r];
      dots[r] = 0;
    }
    for (int c = 0; c < size_; ++c) {
      TRIREME_EACH(r, kWarpRows) dots[r] += own[r][c] * other[c];
    }
  }

  // Adds each streamed row times the weights that its lane holds.
  TRIREME_DEVICE void add(Sums& sums, const PerRow& weights, const Tile& streamed) const {
    float* all = shared<float>() + warp_in_block() * kWarpRows * kLanes;
    TRIREME_EACH(r, kWarpRows) all[r * kLanes + lane_in_warp()] = weights[r];
    __syncwarp();
    TRIREME_EACH(f, kLaneFeatures) {
      if (feature(f) >= size_) continue;
#pragma unroll 4
      for (int row = 0; row < kLanes; ++row) {
        const float value = streamed[row][feature(f)];
        TRIREME_EACH(r, kWarpRows) sums[r][f] += all[r * kLanes + row] * value;
      }
    }
    __syncwarp();
  }

  TRIREME_DEVICE void write(const Tensor& t, int head, int row, const float (&sums)[kLaneFeatures],
                            float factor) const {
    TRIREME_EACH(f, kLaneFeatures) {
      if (feature(f) < size_) float_at(t, origin_ + row, int64_t{head} * size_ + feature(f)) = sums[f] * factor;
    }
  }

 private:
  TRIREME_DEVICE Tile read(int shared_row, const Tensor& t, int head, int first, int rows) const {
    const Tile there{&float_at(t, origin_ + first, int64_t{head} * size_), t.stride, rows - 1};
    if (stride_ == 0) return there;
    float* tile = shared<float>() + kRows * kLanes + shared_row * stride_;
    for (int row = warp_in_block(); row < rows; row += kAttentionWarps) {
      for (int i = lane_in_warp(); i < size_; i += kLanes) tile[row * stride_ + i] = there[row][i];
    }
    return {tile, stride_, rows - 1};
  }

  static TRIREME_DEVICE int feature(int f) { return f * kLanes + lane_in_warp(); }

  int size_;
  int stride_;
  int origin_;
};

template <Own kOwn>
TRIREME_DEVICE bool meet(const Share<kOwn>& share, int row, int other) {
  return row < share.length && share.met_by(row).has(other);
}

template <Own kOwn>
TRIREME_DEVICE float score_of(const Share<kOwn>& share, float dot, int row, int other, int query_head) {
  if (share.p.cap > 0) return share.p.cap * tanhf(dot * (share.p.scale * kLog2E) * share.p.per_cap);
  return dot * (share.p.scale * kLog2E) - share.p.slope(query_head) * static_cast<float>(share.distance(row, other));
}

TRIREME_DEVICE float dropout_factor(const Problem& p, int query_row, int query_head, int key) {
  return p.dropper.active ? p.dropper.factor(p.row_key(index_at(p.dropper.tokens, query_row), query_head), key) : 1;
}

__global__ void __launch_bounds__(kAttentionThreads) fp32_forward(const __grid_constant__ Problem p) {
  const Share<Own::kQueries> share(p, kRows);
  if (share.empty()) return;
  const Tiles tiles(p.head_size, share.origin);
  const Range keys = share.met_by_any(share.first, kRows);
  const int first = share.first + warp_in_block() * kWarpRows;
  const Tile queries = tiles.own(0, p.op.q, share.head, share.first, share.length);

  Sums out{};
  PerRow max;
  PerRow sum{};
  TRIREME_EACH(r, kWarpRows) max[r] = kNoScore;
  for (int first_key = keys.begin; first_key < keys.end; first_key += kLanes) {
    const Tile k = tiles.stream(0, p.op.k, share.other_heads().begin, first_key, keys.end);
    const Tile v = tiles.stream(1, p.op.v, share.other_heads().begin, first_key, keys.end);
    __syncthreads();
    const int key = first_key + lane_in_warp();
    PerRow weights;
    tiles.dot(weights, queries, k);
    TRIREME_EACH(r, kWarpRows) {
      const bool met = meet(share, first + r, key);
      const float score = met ? score_of(share, weights[r], first + r, key, share.head) : -kInfinity;
      const float kept = raise_max(max[r], across_lanes<Max>(score));
      TRIREME_EACH(f, kLaneFeatures) out[r][f] *= kept;
      weights[r] = fast_exp2(score - max[r]);
      sum[r] = sum[r] * kept + weights[r];
      if (met) weights[r] *= dropout_factor(p, share.origin + first + r, share.head, key);
    }
    tiles.add(out, weights, v);
    __syncthreads();
  }

  TRIREME_EACH(r, kWarpRows) {
    const float total = across_lanes<Sum>(sum[r]);
    if (first + r >= share.length) continue;
    tiles.write(p.op.out, share.head, first + r, out[r], 1 / total);
    if (lane_in_warp() == 0)
      float_at(p.op.log_sum_exp, share.origin + first + r, share.head) = max[r] * kLn2 + logf(total);
  }
}

// Turns q.k into the weight after dropout, and d_out.v into the gradient of the score.
template <Own kOwn>
TRIREME_DEVICE void differentiate(const BackwardProblem& problem, const Share<kOwn>& share, int row, int other,
                                  int query_head, float& weight, float& d_score) {
  if (!meet(share, row, other)) {
    weight = d_score = 0;
    return;
  }
  const Problem& p = problem.forward;
  const int query_row = share.origin + (kOwn == Own::kKeys ? other : row);
  const float factor = dropout_factor(p, query_row, query_head, kOwn == Own::kKeys ? row : other);
  const float score = score_of(share, weight, row, other, query_head);
  weight = fast_exp2(score - float_at(p.op.log_sum_exp, query_row, query_head) * kLog2E);
  d_score = weight * (d_score * factor - float_at(problem.expected, query_row, query_head)) *
            slope_of_tanh(score * p.per_cap);
  weight *= factor;
}

template <Own kOwn>
__global__ void __launch_bounds__(kAttentionThreads) fp32_backward(const __grid_constant__ BackwardProblem problem) {
  constexpr bool kOwnsKeys = kOwn == Own::kKeys;
  const Problem& p = problem.forward;
  const Share<kOwn> share(p, kRows);
  if (share.empty()) return;
  const Tiles tiles(p.head_size, share.origin);
  const Range others = share.met_by_any(share.first, kRows);
  const int first = share.first + warp_in_block() * kWarpRows;
  const Tile own_for_scores = tiles.own(0, kOwnsKeys ? p.op.k : p.op.q, share.head, share.first, share.length);
  const Tile own_for_values = tiles.own(1, kOwnsKeys ? p.op.v : problem.d_out, share.head, share.first, share.length);

  Sums d_own{};
  Sums d_v{};
  const Range heads = share.other_heads();
  for (int head = heads.begin; head < heads.end; ++head) {
    for (int other = others.begin; other < others.end; other += kLanes) {
      const Tile for_scores = tiles.stream(0, kOwnsKeys ? p.op.q : p.op.k, head, other, others.end);
      const Tile for_values = tiles.stream(1, kOwnsKeys ? problem.d_out : p.op.v, head, other, others.end);
      __syncthreads();
      PerRow weights;
      PerRow d_scores;
      tiles.dot(weights, own_for_scores, for_scores);
      tiles.dot(d_scores, own_for_values, for_values);
      TRIREME_EACH(r, kWarpRows) {
        differentiate(problem, share, first + r, other + lane_in_warp(), kOwnsKeys ? head : share.head, weights[r],
                      d_scores[r]);
      }
      tiles.add(d_own, d_scores, for_scores);
      if (kOwnsKeys) tiles.add(d_v, weights, for_values);
      __syncthreads();
    }
  }

  TRIREME_EACH(r, kWarpRows) {
    if (first + r >= share.length) continue;
    tiles.write(kOwnsKeys ? problem.d_k : problem.d_q, share.head, first + r, d_own[r], p.scale);
    if (kOwnsKeys) tiles.write(problem.d_v, share.head, first + r, d_v[r], 1);
  }
}

}  // namespace

void launch_fp32(const Problem& problem, const Queue& queue) {
  start(fp32_forward, problem.blocks(Own::kQueries, kRows), kAttentionThreads, shared_bytes(problem.head_size, 1),
        queue, problem);
}

void launch_fp32(const BackwardProblem& problem, const Queue& queue) {
  const Problem& p = problem.forward;
  const int bytes = shared_bytes(p.head_size, 2);
  start(fp32_backward<Own::kQueries>, p.blocks(Own::kQueries, kRows), kAttentionThreads, bytes, queue, problem);
  start(fp32_backward<Own::kKeys>, p.blocks(Own::kKeys, kRows), kAttentionThreads, bytes, queue, problem);
}

}  // namespace trireme::cuda::kernels
