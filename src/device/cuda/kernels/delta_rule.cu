// The delta rule in chunks, with the names of device/delta_scratch.h. What a chunk can work out alone is done for all
// chunks at once: `prepare` before the sweeps, and `differentiate` after them. The sweeps carry the state through a
// sample. Its columns are independent, so a block carries only a slice of them.

#include "device/cuda/kernels/fragments.cuh"
#include "device/cuda/kernels/runs.cuh"
#include "device/delta_scratch.h"

namespace trireme::cuda::kernels {
namespace {

constexpr int kChunk = op::DeltaRule::kChunk;
constexpr int kMostFeatures = op::DeltaRule::kMaxHeadSize;
constexpr int kSlice = 32;
constexpr int kDeltaThreads = 128;

struct DeltaProblem {
  DeltaProblem(const op::DeltaRuleBackward& both, bool is_backward)
      : op(both.forward),
        gradients(both),
        scratch(op, is_backward),
        heads(static_cast<int>(op.heads())),
        group(static_cast<int>(op.heads() / op.key_heads())),
        keys(static_cast<int>(op.key_size)),
        values(static_cast<int>(op.value_size())),
        slices(static_cast<int>(divide_up(values, kSlice))),
        backward(is_backward) {}

  op::DeltaRule op;
  op::DeltaRuleBackward gradients;
  DeltaScratch scratch;
  int heads;
  int group;
  int keys;  // features of a head, as are the next
  int values;
  int slices;
  bool backward;
};

// Part of a tensor, with zeros around it.
template <bool kNarrow>
struct Part {
  using Element = std::conditional_t<kNarrow, uint16_t, float>;

  TRIREME_DEVICE Part(const Tensor& t, int64_t first_row, int row_count, int64_t first_col, int col_count)
      : data(global<Element>(t.address) + first_row * t.stride + first_col),
        stride(static_cast<int>(t.stride)),
        rows(row_count),
        cols(col_count) {}

  TRIREME_DEVICE float operator()(int row, int col) const {
    if (row >= rows || col >= cols) return 0;
    if constexpr (kNarrow) {
      return __uint_as_float(uint32_t{data[row * stride + col]} << 16);
    } else {
      return data[row * stride + col];
    }
  }
  TRIREME_DEVICE void set(int row, int col, float value) const {
    if (row < rows && col < cols)
      data[row * stride + col] = kNarrow ? static_cast<Element>(two_bf16(value, 0)) : static_cast<Element>(value);
  }

  Element* data;
  int stride;
  int rows;
  int cols;
};

// In shared memory. The odd stride spreads a column over the banks.
template <int kRows, int kCols>
struct SharedMatrix {
  TRIREME_DEVICE float operator()(int row, int col) const { return at[row][col]; }

  float at[kRows][kCols + 1];
};

// A chunk's gates, in shared memory. Tokens past its end neither write nor decay.
struct Gates {
  TRIREME_DEVICE float decay(int i, int j) const {
    return j <= i ? fast_exp(static_cast<float>(sums[i] - sums[j])) : 0;
  }

  double sums[kChunk];  // differences of these would lose digits in fp32, where the decay is strong
  float log_alpha[kChunk];
  float beta[kChunk];
  float e[kChunk];
  float f[kChunk];
};

// One chunk of one value head, of whose values it has `count` from `first_value` on.
template <bool kNarrow>
struct Chunk {
  TRIREME_DEVICE Part<kNarrow> keys_of(const Tensor& t) const {
    return {t, first, tokens, head / p.group * p.keys, p.keys};
  }
  TRIREME_DEVICE Part<kNarrow> values_of(const Tensor& t) const {
    return {t, first, tokens, head * p.values + first_value, count};
  }
  TRIREME_DEVICE Part<kNarrow> square_of(const Tensor& t) const { return {t, first, tokens, head * kChunk, tokens}; }
  // At this chunk's start, or at that of the `later`-th after it.
  TRIREME_DEVICE Part<kNarrow> state_in(const Tensor& states, int later = 0) const {
    return {states, (int64_t{first / kChunk + later} * p.heads + head) * p.keys, p.keys, first_value, count};
  }

  // Has barriers before and after.
  TRIREME_DEVICE void read(Gates& gates) const {
    const int i = thread_in_block();
    __syncthreads();
    if (i < kChunk) {
      gates.beta[i] = i < tokens ? float_at(p.op.gates, first + i, head) : 0;
      gates.log_alpha[i] = i < tokens ? float_at(p.op.gates, first + i, p.heads + head) : 0;
    }
    __syncthreads();
    if (i < kChunk) {
      double before = 0;
      double after = 0;
      for (int j = 0; j < tokens; ++j) (j <= i ? before : after) += gates.log_alpha[j];
      gates.sums[i] = before;
      gates.e[i] = fast_exp(static_cast<float>(before));
      gates.f[i] = fast_exp(static_cast<float>(after));
    }
    __syncthreads();
  }

  const DeltaProblem& p;
  int head;
  int first;
  int tokens;
  int first_value;
  int count;
};

struct PrepareRoom {
  Gates gates;
  SharedMatrix<kChunk, kChunk> lower;
  SharedMatrix<kChunk, kChunk> inverse;
};

// T and P.
template <bool kNarrow>
__global__ void __launch_bounds__(kDeltaThreads) prepare(const __grid_constant__ DeltaProblem p) {
  const RunSlot slot(p.op.sample_starts, kChunk, static_cast<int>(blockIdx.x) / p.heads);
  if (slot.empty()) return;
  const Chunk<kNarrow> chunk{p,
                             static_cast<int>(blockIdx.x) % p.heads,
                             slot.origin + slot.first,
                             smaller(kChunk, slot.length - slot.first),
                             0,
                             p.values};
  PrepareRoom& room = *shared<PrepareRoom>();
  chunk.read(room.gates);
  const auto k = chunk.keys_of(p.op.k);
  for_each_warp_tile<kNarrow>(chunk.tokens, chunk.tokens, [&](WarpTile<kNarrow> of_keys) {
    WarpTile<kNarrow> of_queries = of_keys;
    if (of_keys.col < of_keys.row + WarpTile<kNarrow>::kRows) {
      of_keys.add_product(p.keys, k, transposed(k));
      of_queries.add_product(p.keys, chunk.keys_of(p.op.q), transposed(k));
    }
    of_keys.each(
        [&](int i, int j, float dot) { room.lower.at[i][j] = room.gates.beta[i] * dot * room.gates.decay(i, j); });
    of_queries.each(
        [&](int i, int j, float dot) { chunk.square_of(p.scratch.scores).set(i, j, dot * room.gates.decay(i, j)); });
  });
  __syncthreads();

  // By forward substitution, in which a thread needs only its own column.
  const int j = thread_in_block();
  for (int i = 0; j < chunk.tokens && i < chunk.tokens; ++i) {
    float value = i == j ? 1 : 0;
    for (int m = 0; m < i; ++m) value -= room.lower(i, m) * room.inverse(m, j);
    chunk.square_of(p.scratch.inverses).set(i, j, room.inverse.at[i][j] = value);
  }
}

struct SweepRoom {
  Gates gates;
  SharedMatrix<kMostFeatures, kSlice> state;  // or its gradient
  SharedMatrix<kChunk, kSlice> targets;       // R, or dR
  SharedMatrix<kChunk, kSlice> writes;        // U, or dU
};

// A block's slice of one head of one sample.
template <bool kNarrow>
struct Sweep {
  TRIREME_DEVICE explicit Sweep(const DeltaProblem& problem)
      : p(problem),
        room(*shared<SweepRoom>()),
        head(static_cast<int>(blockIdx.x) / p.slices % p.heads),
        first_value(static_cast<int>(blockIdx.x) % p.slices * kSlice),
        origin(index_at(p.op.sample_starts, blockIdx.x / p.slices / p.heads)),
        length(index_at(p.op.sample_starts, blockIdx.x / p.slices / p.heads + 1) - origin) {}

  TRIREME_DEVICE Chunk<kNarrow> chunk_at(int first) const {
    return {
        p, head, origin + first, smaller(kChunk, length - first), first_value, smaller(kSlice, p.values - first_value)};
  }
  // Of the state that decoding keeps; empty without one.
  TRIREME_DEVICE Part<false> kept() const {
    return {p.op.state, given(p.op.state) ? head * p.keys : 0, given(p.op.state) ? p.keys : 0,
            given(p.op.state) ? first_value : 0, smaller(kSlice, p.values - first_value)};
  }
  template <class Body>
  TRIREME_DEVICE void for_each_of_state(const Body& body) const {
    for (int i = warp_in_block(); i < kMostFeatures; i += kDeltaThreads / kLanes)
      body(i, lane_in_warp(), room.state.at[i][lane_in_warp()]);
  }

  const DeltaProblem& p;
  SweepRoom& room;
  int head;
  int first_value;
  int origin;
  int length;
};

// Writes the op's output or else, for the backward pass, U and S.
template <bool kNarrow>
__global__ void __launch_bounds__(kDeltaThreads, 2) sweep_forward(const __grid_constant__ DeltaProblem p) {
  using Tile = WarpTile<kNarrow>;
  const Sweep<kNarrow> sweep(p);
  SweepRoom& room = sweep.room;
  sweep.for_each_of_state([&](int i, int j, float& value) { value = sweep.kept()(i, j); });
#pragma unroll 1
  for (int first = 0; first < sweep.length; first += kChunk) {
    const Chunk<kNarrow> chunk = sweep.chunk_at(first);
    const auto k = chunk.keys_of(p.op.k);
    const int recalled = first > 0 || given(p.op.state) ? p.keys : 0;
    chunk.read(room.gates);
    if (p.backward && first > 0)
      sweep.for_each_of_state([&](int i, int j, float value) { chunk.state_in(p.scratch.states).set(i, j, value); });
    for_each_warp_tile<kNarrow>(chunk.tokens, kSlice, [&](Tile tile) {
      tile.add_product(recalled, k, room.state);
      tile.each([&](int i, int j, float sum) {
        room.targets.at[i][j] = room.gates.beta[i] * (chunk.values_of(p.op.v)(i, j) - room.gates.e[i] * sum);
      });
    });
    __syncthreads();
    for_each_warp_tile<kNarrow>(chunk.tokens, kSlice, [&](Tile tile) {
      tile.add_product(tile.row + Tile::kRows, chunk.square_of(p.scratch.inverses), room.targets);
      tile.each([&](int i, int j, float sum) {
        room.writes.at[i][j] = sum;
        if (p.backward) chunk.values_of(p.scratch.writes).set(i, j, sum);
      });
    });
    __syncthreads();
    for_each_warp_tile<kNarrow>(p.backward ? 0 : chunk.tokens, kSlice, [&](Tile tile) {
      tile.add_product(recalled, chunk.keys_of(p.op.q), room.state);
      tile.each([&](int i, int /*j*/, float& sum) { sum *= room.gates.e[i]; });
      tile.add_product(tile.row + Tile::kRows, chunk.square_of(p.scratch.scores), room.writes);
      tile.each([&](int i, int j, float sum) { chunk.values_of(p.op.out).set(i, j, p.op.scale * sum); });
    });
    if (first + kChunk >= sweep.length && !given(p.op.state)) return;
    __syncthreads();
    for_each_warp_tile<kNarrow>(p.keys, kSlice, [&](Tile tile) {
      tile.add_product(chunk.tokens, transposed(k), [&](int i, int j) { return room.gates.f[i] * room.writes(i, j); });
      tile.each(
          [&](int i, int j, float sum) { room.state.at[i][j] = room.gates.e[kChunk - 1] * room.state(i, j) + sum; });
    });
  }
  __syncthreads();
  sweep.for_each_of_state([&](int i, int j, float value) { sweep.kept().set(i, j, value); });
}

// dR, and dS.
template <bool kNarrow>
__global__ void __launch_bounds__(kDeltaThreads) sweep_backward(const __grid_constant__ DeltaProblem p) {
  using Tile = WarpTile<kNarrow>;
  const Sweep<kNarrow> sweep(p);
  SweepRoom& room = sweep.room;
  sweep.for_each_of_state([&](int /*i*/, int /*j*/, float& value) { value = 0; });
#pragma unroll 1
  for (int first = (sweep.length + kChunk - 1) / kChunk * kChunk - kChunk; first >= 0; first -= kChunk) {
    const Chunk<kNarrow> chunk = sweep.chunk_at(first);
    const auto k = chunk.keys_of(p.op.k);
    const auto d_out = chunk.values_of(p.gradients.d_out);
    const bool is_last = first + kChunk >= sweep.length;
    chunk.read(room.gates);
    if (!is_last)
      sweep.for_each_of_state(
          [&](int i, int j, float value) { chunk.state_in(p.scratch.d_states, 1).set(i, j, value); });
    for_each_warp_tile<kNarrow>(chunk.tokens, kSlice, [&](Tile tile) {
      tile.add_product(is_last ? 0 : p.keys, k, room.state);
      tile.each([&](int i, int /*j*/, float& sum) { sum *= room.gates.f[i] / p.op.scale; });
      tile.add_product(chunk.tokens, transposed(chunk.square_of(p.scratch.scores)), d_out);
      tile.each([&](int i, int j, float sum) { room.writes.at[i][j] = p.op.scale * sum; });
    });
    __syncthreads();
    for_each_warp_tile<kNarrow>(chunk.tokens, kSlice, [&](Tile tile) {
      tile.add_product(chunk.tokens, transposed(chunk.square_of(p.scratch.inverses)), room.writes);
      tile.each([&](int i, int j, float sum) {
        chunk.values_of(p.scratch.d_targets).set(i, j, room.targets.at[i][j] = sum);
      });
    });
    if (first == 0) return;
    __syncthreads();
    for_each_warp_tile<kNarrow>(p.keys, kSlice, [&](Tile tile) {
      tile.add_product(chunk.tokens, transposed(chunk.keys_of(p.op.q)),
                       [&](int i, int j) { return p.op.scale * room.gates.e[i] * d_out(i, j); });
      tile.add_product(chunk.tokens, transposed(k),
                       [&](int i, int j) { return -room.gates.beta[i] * room.gates.e[i] * room.targets(i, j); });
      tile.each(
          [&](int i, int j, float sum) { room.state.at[i][j] = room.gates.e[kChunk - 1] * room.state(i, j) + sum; });
    });
  }
}

struct GradientRoom {
  // The dot products, by rows, of Q with dQ, and of K with G, N less Z, and Z; each in parts, one for a tile.
  enum Dot { kOfQ, kOfG, kOfN, kOfZ, kDots };

  double for_joins[kJoinBytes / sizeof(double)];
  Gates gates;
  SharedMatrix<kChunk, kChunk> a;
  SharedMatrix<kChunk, kChunk> b;
  float dots[kDots][kMostFeatures / WarpTile<false>::kCols][kChunk];
};

// dQ and dK, which it adds to those of the group's earlier heads.
template <bool kNarrow>
TRIREME_DEVICE void differentiate_keys(const Chunk<kNarrow>& chunk, GradientRoom& room, bool is_first, bool is_last) {
  using Tile = WarpTile<kNarrow>;
  const DeltaProblem& p = chunk.p;
  const auto q = chunk.keys_of(p.op.q);
  const auto k = chunk.keys_of(p.op.k);
  const auto d_q = chunk.keys_of(p.gradients.d_q);
  const auto d_k = chunk.keys_of(p.gradients.d_k);
  const auto state = chunk.state_in(p.scratch.states);
  const int recalled = is_first ? 0 : p.values;
  const bool follows_another = chunk.head % p.group > 0;
  for_each_warp_tile<kNarrow>(chunk.tokens, p.keys, [&](const Tile& zeros) {
    const int part = zeros.col / Tile::kCols;
    Tile tile = zeros;
    tile.add_product(recalled, chunk.values_of(p.gradients.d_out), transposed(state));
    tile.each([&](int i, int /*j*/, float& sum) { sum *= p.op.scale * room.gates.e[i]; });
    tile.add_product(chunk.tokens, room.b, k);
    tile.dot_rows(room.dots[GradientRoom::kOfQ][part], q);
    tile.each([&](int i, int j, float sum) { d_q.set(i, j, follows_another ? d_q(i, j) + sum : sum); });

    Tile of_keys = zeros;
    of_keys.add_product(recalled, chunk.values_of(p.scratch.d_targets), transposed(state));
    of_keys.each([&](int i, int /*j*/, float& sum) { sum *= -room.gates.e[i]; });
    of_keys.add_product(chunk.tokens, room.a, k);
    of_keys.dot_rows(room.dots[GradientRoom::kOfG][part], k);
    of_keys.each([&](int i, int /*j*/, float& sum) { sum *= room.gates.beta[i]; });
    const auto add_tile = [&](int which) {
      tile.dot_rows(room.dots[which][part], k);
      TRIREME_EACH(r, Tile::Sums::kOwnRows) {
        TRIREME_EACH(c, Tile::Sums::kOwnCols) of_keys.sums(r, c) += tile.sums(r, c);
      }
    };

    tile = zeros;
    tile.add_product(
        chunk.tokens, [&](int i, int m) { return room.gates.beta[m] * room.a(m, i); }, k);
    tile.add_product(chunk.tokens, transposed(room.b), q);
    add_tile(GradientRoom::kOfN);
    tile = zeros;
    tile.add_product(is_last ? 0 : p.values, chunk.values_of(p.scratch.writes),
                     transposed(chunk.state_in(p.scratch.d_states, 1)));
    tile.each([&](int i, int /*j*/, float& sum) { sum *= room.gates.f[i]; });
    add_tile(GradientRoom::kOfZ);
    of_keys.each([&](int i, int j, float sum) { d_k.set(i, j, follows_another ? d_k(i, j) + sum : sum); });
  });
}

// dV and the gates' gradients, from the dot products that `differentiate_keys` has left.
template <bool kNarrow>
TRIREME_DEVICE void differentiate_gates(const Chunk<kNarrow>& chunk, GradientRoom& room, bool is_between) {
  const DeltaProblem& p = chunk.p;
  float of_states = 0;
  for (int at = thread_in_block(); is_between && at < p.keys * p.values; at += kDeltaThreads) {
    of_states += chunk.state_in(p.scratch.states)(at / p.values, at % p.values) *
                 chunk.state_in(p.scratch.d_states, 1)(at / p.values, at % p.values);
  }
  of_states = across_block<Sum>(of_states);
  const auto dot = [&](int which, int i) {
    float sum = 0;
    for (int part = 0; part * WarpTile<kNarrow>::kCols < p.keys; ++part) sum += room.dots[which][part][i];
    return sum;
  };

  for (int i = warp_in_block(); i < chunk.tokens; i += kDeltaThreads / kLanes) {
    float d_beta = 0;
    for (int j = lane_in_warp(); j < p.values; j += kLanes) {
      const float d_target = chunk.values_of(p.scratch.d_targets)(i, j);
      chunk.values_of(p.gradients.d_v).set(i, j, room.gates.beta[i] * d_target);
      d_beta += d_target * chunk.values_of(p.op.v)(i, j);
    }
    // A token's decay acts on the tokens from it on, and on what those before it have written to the next state.
    float d_decay = 0;
    for (int m = lane_in_warp(); m < chunk.tokens; m += kLanes) {
      d_decay += m < i ? dot(GradientRoom::kOfZ, m)
                       : dot(GradientRoom::kOfQ, m) + room.gates.beta[m] * dot(GradientRoom::kOfG, m) -
                             dot(GradientRoom::kOfN, m);
    }
    d_beta = across_lanes<Sum>(d_beta);
    d_decay = across_lanes<Sum>(d_decay);
    if (lane_in_warp() != 0) continue;
    float_at(p.gradients.d_gates, chunk.first + i, chunk.head) = d_beta + dot(GradientRoom::kOfG, i);
    float_at(p.gradients.d_gates, chunk.first + i, p.heads + chunk.head) =
        d_decay + room.gates.e[kChunk - 1] * of_states;
  }
}

// A block takes one chunk of one key head, and its value heads in turn.
template <bool kNarrow>
__global__ void __launch_bounds__(kDeltaThreads, 2) differentiate(const __grid_constant__ DeltaProblem p) {
  const int key_heads = p.heads / p.group;
  const RunSlot slot(p.op.sample_starts, kChunk, static_cast<int>(blockIdx.x) / key_heads);
  if (slot.empty()) return;
  const bool is_last = slot.first + kChunk >= slot.length;
  GradientRoom& room = *shared<GradientRoom>();
#pragma unroll 1
  for (int member = 0; member < p.group; ++member) {
    const int head = static_cast<int>(blockIdx.x) % key_heads * p.group + member;
    const Chunk<kNarrow> chunk{p, head,    slot.origin + slot.first, smaller(kChunk, slot.length - slot.first),
                               0, p.values};
    chunk.read(room.gates);
    const auto writes = chunk.values_of(p.scratch.writes);
    for_each_warp_tile<kNarrow>(chunk.tokens, chunk.tokens, [&](WarpTile<kNarrow> a) {
      WarpTile<kNarrow> b = a;
      if (a.col < a.row + WarpTile<kNarrow>::kRows) {
        a.add_product(p.values, chunk.values_of(p.scratch.d_targets), transposed(writes));
        b.add_product(p.values, chunk.values_of(p.gradients.d_out), transposed(writes));
      }
      a.each([&](int i, int j, float sum) { room.a.at[i][j] = j < i ? -sum * room.gates.decay(i, j) : 0; });
      b.each([&](int i, int j, float sum) { room.b.at[i][j] = p.op.scale * sum * room.gates.decay(i, j); });
    });
    __syncthreads();
    differentiate_keys(chunk, room, slot.first == 0, is_last);
    differentiate_gates(chunk, room, slot.first > 0 && !is_last);
  }
}

template <bool kNarrow>
void start_all(const DeltaProblem& p, const Queue& queue) {
  const int64_t chunks = count_slots(p.op.sample_starts, p.op.q.rows, kChunk);
  const int64_t sweeps = (p.op.sample_starts.cols - 1) * p.heads * p.slices;
  start(prepare<kNarrow>, chunks * p.heads, kDeltaThreads, sizeof(PrepareRoom), queue, p);
  start(sweep_forward<kNarrow>, sweeps, kDeltaThreads, sizeof(SweepRoom), queue, p);
  if (!p.backward) return;
  start(sweep_backward<kNarrow>, sweeps, kDeltaThreads, sizeof(SweepRoom), queue, p);
  start(differentiate<kNarrow>, chunks * (p.heads / p.group), kDeltaThreads, sizeof(GradientRoom), queue, p);
}

void start_all(const DeltaProblem& p, const Queue& queue) {
  narrow(p.op.q) ? start_all<true>(p, queue) : start_all<false>(p, queue);
}

}  // namespace

void launch(const op::DeltaRule& op, const Queue& queue) { start_all({{.forward = op}, /*is_backward=*/false}, queue); }
void launch(const op::DeltaRuleBackward& op, const Queue& queue) { start_all({op, /*is_backward=*/true}, queue); }

}  // namespace trireme::cuda::kernels
