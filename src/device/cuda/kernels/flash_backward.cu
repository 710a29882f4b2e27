// The gradients of attention on tensor cores. One kernel serves both sides, since each is the other's transpose:
//
//   owns         streams      sums
//   q, d_out     k, v         d_q = d_scores k
//   k, v         q, d_out     d_k = d_scores' q, and d_v = weights' d_out, over all query heads of the group in turn
//
// That takes seven matmuls. With kAtomics the second side alone runs, and also adds its keys' terms to d_q: five.

#include "device/cuda/kernels/flash.cuh"

namespace trireme::cuda::kernels {
namespace {

// What the backward pass needs to know about one query of one head.
struct alignas(16) Note {
  float log_sum_exp;
  float expected;
  int32_t token;
};

// Starts to read `count` notes, as read_tile does.
TRIREME_DEVICE void read_notes(Note* notes, int count, const BackwardProblem& problem, int head, int first, int end) {
  if (thread_in_block() >= count) return;
  const Problem& p = problem.forward;
  Note& note = notes[thread_in_block()];
  const bool present = first + thread_in_block() < end;
  const int row = present ? first + thread_in_block() : first;
  copy_async(&note.log_sum_exp, address_of(p.op.log_sum_exp, row, head), present);
  copy_async(&note.expected, address_of(problem.expected, row, head), present);
  if (p.dropper.active) copy_async(&note.token, address_of(p.dropper.tokens, 0, row), present);
}

// Shared memory: two owned tiles, two stages of two streamed tiles, the scores' gradients if d_q needs them, and the
// notes of the queries among the tiles.
template <class S, Own kOwn, bool kAtomics>
struct Layout {
  static constexpr int kScoreStride = S::kStep + kPack;
  static constexpr int kElements = 2 * S::kOwnedTile + 4 * S::kStreamedTile + (kAtomics ? S::kRows * kScoreStride : 0);
  static constexpr int kBytes =
      kElements * sizeof(uint16_t) + (kOwn == Own::kKeys ? 2 * S::kStep : S::kRows) * sizeof(Note);
  static_assert(S::kRows <= S::kThreads);

  static TRIREME_DEVICE uint16_t* owned(int i) { return shared<uint16_t>() + i * S::kOwnedTile; }
  static TRIREME_DEVICE uint16_t* streamed(int stage, int i) { return owned(2) + (2 * stage + i) * S::kStreamedTile; }
  static TRIREME_DEVICE uint16_t* d_scores() { return streamed(2, 0); }  // [keys, queries]
  static TRIREME_DEVICE Note* notes(int stage) {
    return reinterpret_cast<Note*>(shared<uint16_t>() + kElements) + (kOwn == Own::kKeys ? stage * S::kStep : 0);
  }
};

// Turns scores into the weights after dropout, and the gradients of those into the gradients of the scores before
// any cap. `kCap` also gives the right result where there is no cap.
template <class S, Own kOwn, bool kDropout, bool kCap>
TRIREME_DEVICE void differentiate(Scores<S>& weights, Scores<S>& gradients, const Share<kOwn>& share, const Note* notes,
                                  int other, int query_head) {
  constexpr bool kOwnsKeys = kOwn == Own::kKeys;
  constexpr int kQueries = kOwnsKeys ? Scores<S>::kOwnCols : Scores<S>::kOwnRows;
  constexpr int kKeys = kOwnsKeys ? Scores<S>::kOwnRows : Scores<S>::kOwnCols;
  const int row = S::warp_row() + thread_row();
  const int first_key = kOwnsKeys ? share.first + row : other + thread_col();
  TRIREME_EACH(q, kQueries) {
    const Note& note = notes[kOwnsKeys ? thread_col() + col_offset(q) : row + row_offset(q)];
    const float log_sum = note.log_sum_exp * kLog2E;
    const uint32_t row_key = kDropout ? share.p.row_key(note.token, query_head) : 0;
    TRIREME_EACH(k, kKeys) {
      const int r = kOwnsKeys ? k : q;
      const int c = kOwnsKeys ? q : k;
      const float factor =
          kDropout ? share.p.dropper.factor(row_key, first_key + (kOwnsKeys ? row_offset(k) : col_offset(k))) : 1;
      const float weight = fast_exp2(weights(r, c) - log_sum);
      gradients(r, c) = weight * (gradients(r, c) * factor - note.expected);
      if (kCap) gradients(r, c) *= slope_of_tanh(weights(r, c) * share.p.per_cap);
      weights(r, c) = weight * factor;
    }
  }
}

// Adds a warp's matrix, times `factor`, to the rows of `to` from `row` on. A thread holds two neighbours in a row, so
// the lanes of two rows first swap one each: an atomic instruction then fills whole sectors of 32 bytes.
template <int kRows, int kCols>
TRIREME_DEVICE void add_to_sum(const HeadRows& to, int row, int col, const Fragments<kRows, kCols>& terms,
                               float factor) {
  const bool is_odd = thread_row() % 2 != 0;
  row += to.first + thread_row() / 2 * 2;
  col += thread_col() + (is_odd ? 1 : 0);
  float* const first = &float_at(to.tensor, row, int64_t{to.head} * to.size + col);
  TRIREME_EACH(r, kRows / 8) {
    TRIREME_EACH(n, kCols / 8) {
      const float kept = factor * (is_odd ? terms(r, 2 * n + 1) : terms(r, 2 * n));
      const float got = shuffle_xor(factor * (is_odd ? terms(r, 2 * n) : terms(r, 2 * n + 1)), kLanesPerRow);
      TRIREME_EACH(i, 2) {
        if (row + row_offset(r) + i < to.end && col + 8 * n < to.size)
          add_atomically(first + (row_offset(r) + i) * to.tensor.stride + 8 * n, is_odd == (i == 1) ? kept : got);
      }
    }
  }
}

// Leaves the warp's rows of the scores' gradients for the whole block, with zeros from key `keys` on.
template <class S, class In>
TRIREME_DEVICE void share_d_scores(const Scores<S>& gradients, int keys) {
  const int row = S::warp_row() + thread_row();
  uint16_t* const own = In::d_scores() + row * In::kScoreStride + thread_col();
  TRIREME_EACH(r, Scores<S>::kOwnRows) {
    TRIREME_EACH(c, Scores<S>::kOwnCols / 2) {
      *reinterpret_cast<uint32_t*>(own + row_offset(r) * In::kScoreStride + col_offset(2 * c)) =
          row + row_offset(r) < keys ? gradients.pair(r, 2 * c) : 0;
    }
  }
}

// d_q += d_scores k, over the block's keys. A warp takes 16 of the streamed queries, and some of the features.
template <class S, class In>
TRIREME_DEVICE void add_query_gradients(const HeadRows& d_q, float scale) {
  constexpr int kWarpsDown = S::kStep / 16;
  constexpr int kFeatures = S::kSize * kWarpsDown / S::kWarps;
  static_assert(kFeatures % 16 == 0);
  const int lane = lane_in_warp();
  const int query = warp_in_block() % kWarpsDown * 16;
  const int feature = warp_in_block() / kWarpsDown * kFeatures;
  const uint16_t* d_scores = In::d_scores() + (lane / 16 * 8 + lane % 8) * In::kScoreStride + query + lane / 8 % 2 * 8;
  const uint16_t* keys = In::owned(0) + lane % 16 * S::kStride + feature + lane / 16 * 8;
  Fragments<16, kFeatures> terms{};
  TRIREME_EACH(k, S::kRows / 16) {
    uint32_t a[4];
    load_transposed_matrices(a, d_scores + 16 * k * In::kScoreStride);
    TRIREME_EACH(n, kFeatures / 16) {
      uint32_t b[4];
      load_transposed_matrices(b, keys + 16 * (k * S::kStride + n));
      multiply_add(terms.tiles[0][2 * n], a, b[0], b[1]);
      multiply_add(terms.tiles[0][2 * n + 1], a, b[2], b[3]);
    }
  }
  add_to_sum(d_q, query, feature, terms, scale);
}

// Where a block is in what it streams.
struct Cursor {
  int head;
  int first;

  TRIREME_DEVICE Cursor next(Range rows, int step) const {
    return first + step < rows.end ? Cursor{head, first + step} : Cursor{head + 1, rows.begin};
  }
};

template <class S, Own kOwn, bool kAtomics>
__global__ void __launch_bounds__(S::kThreads) flash_backward(const __grid_constant__ BackwardProblem problem) {
  using In = Layout<S, kOwn, kAtomics>;
  constexpr bool kOwnsKeys = kOwn == Own::kKeys;
  const Problem& p = problem.forward;
  const Share<kOwn> share(p, S::kRows);
  if (share.empty()) return;
  const Range others = share.met_by_any(share.first, S::kRows);
  const Range heads = share.other_heads();
  const auto owned_rows = [&](const Tensor& t) {
    return HeadRows{t, p.head_size, share.own_head(), share.origin + share.first, share.origin + share.length};
  };
  const auto read_others = [&](int stage, Cursor at) {
    const int first = share.origin + at.first;
    const int end = share.origin + others.end;
    read_tile<S, S::kStep>(In::streamed(stage, 0), {kOwnsKeys ? p.op.q : p.op.k, p.head_size, at.head, first, end});
    read_tile<S, S::kStep>(In::streamed(stage, 1),
                           {kOwnsKeys ? problem.d_out : p.op.v, p.head_size, at.head, first, end});
    if (kOwnsKeys) read_notes(In::notes(stage), S::kStep, problem, at.head, first, end);
  };
  read_tile<S, S::kRows>(In::owned(0), owned_rows(kOwnsKeys ? p.op.k : p.op.q));
  read_tile<S, S::kRows>(In::owned(1), owned_rows(kOwnsKeys ? p.op.v : problem.d_out));
  if (!kOwnsKeys)
    read_notes(In::notes(0), S::kRows, problem, share.head, share.origin + share.first, share.origin + share.length);
  Cursor at{heads.begin, others.begin};
  read_others(0, at);

  Features<S> d_own{};
  Features<S> d_v{};
#pragma unroll 1
  for (int stage = 0; at.head < heads.end; at = at.next(others, S::kStep), stage ^= 1) {
    wait_for_copies();
    __syncthreads();
    if (const Cursor next = at.next(others, S::kStep); next.head < heads.end) read_others(stage ^ 1, next);
    if (warp_meets<S>(share, at.first)) {
      const int query_head = kOwnsKeys ? at.head : share.head;
      Scores<S> weights = dot_rows<S>(In::owned(0), In::streamed(stage, 0));
      score<S>(weights, share, at.first, query_head);
      Scores<S> gradients = dot_rows<S>(In::owned(1), In::streamed(stage, 1));
      if (p.dropper.active) {
        differentiate<S, kOwn, true, true>(weights, gradients, share, In::notes(stage), at.first, query_head);
      } else if (p.cap > 0) {
        differentiate<S, kOwn, false, true>(weights, gradients, share, In::notes(stage), at.first, query_head);
      } else {
        differentiate<S, kOwn, false, false>(weights, gradients, share, In::notes(stage), at.first, query_head);
      }
      if (kOwnsKeys) add_weighted<S>(d_v, weights, In::streamed(stage, 1));
      add_weighted<S>(d_own, gradients, In::streamed(stage, 0));
      if constexpr (kAtomics) share_d_scores<S, In>(gradients, share.length - share.first);
    } else if constexpr (kAtomics) {
      share_d_scores<S, In>({}, 0);
    }
    if constexpr (kAtomics) {
      __syncthreads();
      add_query_gradients<S, In>(
          {problem.d_q_sum, p.head_size, at.head, share.origin + at.first, share.origin + others.end}, p.scale);
    }
  }

  if (kAtomics && given(problem.d_k_sum)) {
    add_to_sum(owned_rows(problem.d_k_sum), S::warp_row(), S::warp_feature(), d_own, p.scale);
    add_to_sum(owned_rows(problem.d_v_sum), S::warp_row(), S::warp_feature(), d_v, 1);
    return;
  }
  TRIREME_EACH(r, Features<S>::kOwnRows) d_own.scale_row(r, p.scale);
  __syncthreads();
  write_tile<S>(owned_rows(kOwnsKeys ? problem.d_k : problem.d_q), In::owned(0), d_own);
  if (kOwnsKeys) write_tile<S>(owned_rows(problem.d_v), In::owned(1), d_v);
}

template <class S, Own kOwn, bool kAtomics = false, int kMostBytes = kLittleSharedBytes>
void start_side(const BackwardProblem& problem, const Queue& queue) {
  static_assert(Layout<S, kOwn, kAtomics>::kBytes <= kMostBytes);
  start(flash_backward<S, kOwn, kAtomics>, problem.forward.blocks(kOwn, S::kRows), S::kThreads,
        Layout<S, kOwn, kAtomics>::kBytes, queue, problem);
}

// A pass with few keys and KV heads would leave most of a GPU idle. Its keys' gradients then fit the workspace in fp32,
// so each query head can have blocks of its own. One block's worth of keys does not repay the further launches.
template <class S, int kMostBytes = kLittleSharedBytes>
void start_with_atomics(BackwardProblem problem, const Queue& queue) {
  const int64_t rows = problem.d_k.rows;
  const int64_t cols = problem.d_k.cols;
  const Tensor both = matrix_at(queue.workspace, 2 * rows, cols);
  const bool splits_group =
      problem.forward.group > 1 && rows > S::kRows && both.rows * both.stride * 4 <= kWorkspaceBytes;
  if (splits_group) {
    problem.forward.heads_per_key_block = 1;
    problem.d_k_sum = matrix_at(queue.workspace, rows, cols);
    problem.d_v_sum = matrix_at(address_of(both, rows, 0), rows, cols);
    launch(op::Zero{both}, queue);
  }
  launch(op::Zero{problem.d_q_sum}, queue);
  start_side<S, Own::kKeys, /*kAtomics=*/true, kMostBytes>(problem, queue);
  launch(op::Copy{problem.d_q, problem.d_q_sum}, queue);
  if (!splits_group) return;
  launch(op::Copy{problem.d_k, problem.d_k_sum}, queue);
  launch(op::Copy{problem.d_v, problem.d_v_sum}, queue);
}

template <class ForQueries, class ForKeys = ForQueries>
void start_sides(const BackwardProblem& problem, const Queue& queue) {
  start_side<ForQueries, Own::kQueries>(problem, queue);
  start_side<ForKeys, Own::kKeys>(problem, queue);
}

}  // namespace

void launch_flash(const BackwardProblem& problem, const Queue& queue) {
  const int size = problem.forward.head_size;
  // A block of 128 keys keeps the atomics few. With larger heads, so many do not fit.
  if (queue.may_reorder_sums && size <= 128) {
    if (size <= 64) return start_with_atomics<Shape<64, 16, 64, 1, 8>>(problem, queue);
    if (queue.most_shared_bytes < kMuchSharedBytes) return start_with_atomics<Shape<128, 16, 16, 1, 8>>(problem, queue);
    return start_with_atomics<Shape<128, 16, 32, 1, 8>, kMuchSharedBytes>(problem, queue);
  }
  if (size <= 64) return start_sides<Shape<64, 32, 32>, Shape<64, 16, 64>>(problem, queue);
  if (size <= 128) return start_sides<Shape<128, 16, 32>>(problem, queue);
  if (size <= 256) return start_sides<Shape<256, 16, 16, 2>>(problem, queue);
  start_sides<Shape<512, 16, 16, 4>>(problem, queue);
}

}  // namespace trireme::cuda::kernels
