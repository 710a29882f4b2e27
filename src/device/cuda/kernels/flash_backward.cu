// The gradients of attention on tensor cores. One kernel serves both sides, since each is the other's transpose:
//
//   owns         streams      sums
//   q, d_out     k, v         d_q = d_scores k
//   k, v         q, d_out     d_k = d_scores' q, and d_v = weights' d_out, over all query heads of the group in turn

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

// Shared memory: two owned tiles, two stages of two streamed tiles, and the notes of the queries among them.
template <class S, Own kOwn>
struct Layout {
  static constexpr int kElements = 2 * S::kOwnedTile + 4 * S::kStreamedTile;
  static constexpr int kBytes =
      kElements * sizeof(uint16_t) + (kOwn == Own::kKeys ? 2 * S::kStep : S::kRows) * sizeof(Note);
  static_assert(kBytes <= kMostSharedBytes && S::kRows <= kAttentionThreads);

  static TRIREME_DEVICE uint16_t* owned(int i) { return shared<uint16_t>() + i * S::kOwnedTile; }
  static TRIREME_DEVICE uint16_t* streamed(int stage, int i) { return owned(2) + (2 * stage + i) * S::kStreamedTile; }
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

// Where a block is in what it streams.
struct Cursor {
  int head;
  int first;

  TRIREME_DEVICE Cursor next(Range rows, int step) const {
    return first + step < rows.end ? Cursor{head, first + step} : Cursor{head + 1, rows.begin};
  }
};

template <class S, Own kOwn>
__global__ void __launch_bounds__(kAttentionThreads) flash_backward(const __grid_constant__ BackwardProblem problem) {
  using In = Layout<S, kOwn>;
  constexpr bool kOwnsKeys = kOwn == Own::kKeys;
  const Problem& p = problem.forward;
  const Share<kOwn> share(p, S::kRows);
  if (share.empty()) return;
  const Range others = share.met_by_any(share.first, S::kRows);
  const Range heads = share.other_heads();
  const auto owned_rows = [&](const Tensor& t) {
    return HeadRows{t, p.head_size, share.head, share.origin + share.first, share.origin + share.length};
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
    if (!warp_meets<S>(share, at.first)) continue;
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
  }

  TRIREME_EACH(r, Features<S>::kOwnRows) d_own.scale_row(r, p.scale);
  __syncthreads();
  write_tile<S>(owned_rows(kOwnsKeys ? problem.d_k : problem.d_q), In::owned(0), d_own);
  if (kOwnsKeys) write_tile<S>(owned_rows(problem.d_v), In::owned(1), d_v);
}

template <class S, Own kOwn>
void start_side(const BackwardProblem& problem, const Queue& queue) {
  start(flash_backward<S, kOwn>, problem.forward.blocks(kOwn, S::kRows), kAttentionThreads, Layout<S, kOwn>::kBytes,
        queue, problem);
}

template <class ForQueries, class ForKeys = ForQueries>
void start_sides(const BackwardProblem& problem, const Queue& queue) {
  start_side<ForQueries, Own::kQueries>(problem, queue);
  start_side<ForKeys, Own::kKeys>(problem, queue);
}

}  // namespace

void launch_flash(const BackwardProblem& problem, const Queue& queue) {
  const int size = problem.forward.head_size;
  if (size <= 64) return start_sides<Shape<64, 32, 32>, Shape<64, 16, 64>>(problem, queue);
  if (size <= 128) return start_sides<Shape<128, 16, 32>>(problem, queue);
  if (size <= 256) return start_sides<Shape<256, 16, 16, 2>>(problem, queue);
  start_sides<Shape<512, 16, 16, 4>>(problem, queue);
}

}  // namespace trireme::cuda::kernels
