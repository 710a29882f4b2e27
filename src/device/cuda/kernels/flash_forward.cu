// Attention on tensor cores with a running softmax, so that scores never leave the registers. The next keys and values
// arrive in a second pair of tiles while the block works on the first.

#include "device/cuda/kernels/flash.cuh"

namespace trireme::cuda::kernels {
namespace {

using Queries = Share<Own::kQueries>;

// For each of a thread's rows.
template <class S>
struct Softmax {
  static constexpr int kOwnRows = Scores<S>::kOwnRows;
  static constexpr int kOwnCols = Scores<S>::kOwnCols;

  TRIREME_DEVICE Softmax() { TRIREME_EACH(r, kOwnRows) max[r] = kNoScore; }

  // Turns scores into weights that are not yet divided by their sum, and brings `out` to the same footing.
  TRIREME_DEVICE void weigh(Scores<S>& scores, Features<S>& out) {
    TRIREME_EACH(r, kOwnRows) {
      float top = scores(r, 0);
      TRIREME_EACH(c, kOwnCols) top = fmaxf(top, scores(r, c));
      const float kept = raise_max(max[r], across_lanes<Max>(top, kLanesPerRow));
      out.scale_row(r, kept);
      sum[r] *= kept;
      TRIREME_EACH(c, kOwnCols) {
        scores(r, c) = fast_exp2(scores(r, c) - max[r]);
        sum[r] += scores(r, c);
      }
    }
  }

  TRIREME_DEVICE void finish(Features<S>& out, const Queries& share) const {
    TRIREME_EACH(r, kOwnRows) {
      const float total = across_lanes<Sum>(sum[r], kLanesPerRow);
      out.scale_row(r, fast_reciprocal(total));
      const int row = share.first + S::warp_row() + thread_row() + row_offset(r);
      if (row < share.length && thread_col() == 0 && S::warp_feature() == 0) {
        float_at(share.p.op.log_sum_exp, share.origin + row, share.head) = max[r] * kLn2 + logf(total);
      }
    }
  }

  float max[kOwnRows];
  float sum[kOwnRows] = {};  // of this thread's columns
};

template <class S>
TRIREME_DEVICE void drop(Scores<S>& weights, const Queries& share, int first_key) {
  const Problem& p = share.p;
  TRIREME_EACH(r, Scores<S>::kOwnRows) {
    const int row = smaller(share.first + S::warp_row() + thread_row() + row_offset(r), share.length - 1);
    const uint32_t key = p.row_key(index_at(p.dropper.tokens, share.origin + row), share.head);
    TRIREME_EACH(c, Scores<S>::kOwnCols)
    weights(r, c) *= p.dropper.factor(key, first_key + thread_col() + col_offset(c));
  }
}

template <class S>
__global__ void __launch_bounds__(S::kThreads) flash_forward(const __grid_constant__ Problem p) {
  const Queries share(p, S::kRows);
  if (share.empty()) return;
  const Range keys = share.met_by_any(share.first, S::kRows);
  const int kv_head = share.other_heads().begin;
  uint16_t* const queries = shared<uint16_t>();
  const auto keys_in = [&](int stage) { return queries + S::kOwnedTile + stage * 2 * S::kStreamedTile; };
  const auto owned_rows = [&](const Tensor& t) {
    return HeadRows{t, p.head_size, share.head, share.origin + share.first, share.origin + share.length};
  };
  const auto read_keys = [&](int stage, int first) {
    const auto rows = [&](const Tensor& t) {
      return HeadRows{t, p.head_size, kv_head, share.origin + first, share.origin + keys.end};
    };
    read_tile<S, S::kStep>(keys_in(stage), rows(p.op.k));
    read_tile<S, S::kStep>(keys_in(stage) + S::kStreamedTile, rows(p.op.v));
  };
  read_tile<S, S::kRows>(queries, owned_rows(p.op.q));
  read_keys(0, keys.begin);

  Features<S> out{};
  Softmax<S> softmax;
#pragma unroll 1
  for (int first = keys.begin, stage = 0; first < keys.end; first += S::kStep, stage ^= 1) {
    wait_for_copies();
    __syncthreads();
    if (first + S::kStep < keys.end) read_keys(stage ^ 1, first + S::kStep);
    if (!warp_meets<S>(share, first)) continue;
    Scores<S> scores = dot_rows<S>(queries, keys_in(stage));
    score<S>(scores, share, first, share.head);
    softmax.weigh(scores, out);
    if (p.dropper.active) drop<S>(scores, share, first);
    add_weighted<S>(out, scores, keys_in(stage) + S::kStreamedTile);
  }
  softmax.finish(out, share);
  __syncthreads();
  write_tile<S>(owned_rows(p.op.out), queries, out);
}

template <class S>
void start_forward(const Problem& problem, const Queue& queue) {
  constexpr int kBytes = (S::kOwnedTile + 4 * S::kStreamedTile) * sizeof(uint16_t);
  static_assert(kBytes <= kLittleSharedBytes);
  start(flash_forward<S>, problem.blocks(Own::kQueries, S::kRows), S::kThreads, kBytes, queue, problem);
}

}  // namespace

// A warp takes 32 rows where its registers allow, which halves the reads of keys and values from shared memory.
void launch_flash(const Problem& problem, const Queue& queue) {
  // Where a multiprocessor has room for only one of the blocks below, these give it eight warps in place of four.
  if (queue.most_shared_bytes < kMuchSharedBytes) {
    if (problem.head_size <= 64) return start_forward<Shape<64, 32, 32>>(problem, queue);
    if (problem.head_size <= 128) return start_forward<Shape<128, 16, 32, 1, 8>>(problem, queue);
  }
  if (problem.head_size <= 64) return start_forward<Shape<64, 32, 64>>(problem, queue);
  if (problem.head_size <= 128) return start_forward<Shape<128, 32, 32>>(problem, queue);
  if (problem.head_size <= 256) return start_forward<Shape<256, 16, 32>>(problem, queue);
  start_forward<Shape<512, 16, 16, 2>>(problem, queue);
}

}  // namespace trireme::cuda::kernels
