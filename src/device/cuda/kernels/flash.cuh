#pragma once

// The parts of attention on tensor cores: bf16 tiles in shared memory, and fp32 matrices in a warp's registers.

#include "device/cuda/kernels/attention.cuh"
#include "device/cuda/kernels/fragments.cuh"

namespace trireme::cuda::kernels {

// How a block is cut. Heads are padded with zeros to kSize features. A warp owns kWarpRows rows and meets kStep
// streamed rows at a time. With a split, that many warps own the same rows, and each sums a part of the result's
// features.
template <int kSizeOf, int kWarpRowsOf, int kStepOf, int kSplit = 1, int kWarpsOf = kAttentionWarps>
struct Shape {
  static constexpr int kSize = kSizeOf;
  static constexpr int kWarpRows = kWarpRowsOf;
  static constexpr int kStep = kStepOf;
  static constexpr int kWarps = kWarpsOf;
  static constexpr int kThreads = kWarps * kLanes;
  static constexpr int kRows = kWarps / kSplit * kWarpRows;
  static constexpr int kWarpFeatures = kSize / kSplit;
  static constexpr int kStride = kSize + kPack;  // so that eight rows start in different banks
  static constexpr int kOwnedTile = kRows * kStride;
  static constexpr int kStreamedTile = kStep * kStride;

  static TRIREME_DEVICE int warp_row() { return warp_in_block() / kSplit * kWarpRows; }
  static TRIREME_DEVICE int warp_feature() { return warp_in_block() % kSplit * kWarpFeatures; }
};

template <class S>
using Scores = Fragments<S::kWarpRows, S::kStep>;
template <class S>
using Features = Fragments<S::kWarpRows, S::kWarpFeatures>;

// The dot products of the warp's owned rows with the streamed ones.
template <class S>
TRIREME_DEVICE Scores<S> dot_rows(const uint16_t* owned, const uint16_t* streamed) {
  constexpr int kTiles = S::kWarpRows / 16;
  const int lane = lane_in_warp();
  owned += (S::warp_row() + lane % 16) * S::kStride + lane / 16 * 8;
  streamed += (lane / 16 * 8 + lane % 8) * S::kStride + lane / 8 % 2 * 8;
  Scores<S> dots{};
  TRIREME_EACH(k, S::kSize / 16) {
    uint32_t a[kTiles][4];
    TRIREME_EACH(m, kTiles) load_matrices(a[m], owned + 16 * (m * S::kStride + k));
    TRIREME_EACH(n, S::kStep / 16) {
      uint32_t b[4];
      load_matrices(b, streamed + 16 * (n * S::kStride + k));
      TRIREME_EACH(m, kTiles) {
        multiply_add(dots.tiles[m][2 * n], a[m], b[0], b[1]);
        multiply_add(dots.tiles[m][2 * n + 1], a[m], b[2], b[3]);
      }
    }
  }
  return dots;
}

// sums += weights streamed. The weights are rounded to bf16, and already lie where the matmul needs them.
template <class S>
TRIREME_DEVICE void add_weighted(Features<S>& sums, const Scores<S>& weights, const uint16_t* streamed) {
  constexpr int kTiles = S::kWarpRows / 16;
  streamed += lane_in_warp() % 16 * S::kStride + lane_in_warp() / 16 * 8 + S::warp_feature();
  TRIREME_EACH(k, S::kStep / 16) {
    uint32_t a[kTiles][4];
    TRIREME_EACH(m, kTiles) { TRIREME_EACH(i, 4) a[m][i] = weights.pair(2 * m + i % 2, 4 * k + i / 2 * 2); }
    TRIREME_EACH(n, S::kWarpFeatures / 16) {
      uint32_t b[4];
      load_transposed_matrices(b, streamed + 16 * (k * S::kStride + n));
      TRIREME_EACH(m, kTiles) {
        multiply_add(sums.tiles[m][2 * n], a[m], b[0], b[1]);
        multiply_add(sums.tiles[m][2 * n + 1], a[m], b[2], b[3]);
      }
    }
  }
}

// The rows [first, end) of one head of a tensor.
struct HeadRows {
  const Tensor& tensor;
  int size;
  int head;
  int first;
  int end;

  TRIREME_DEVICE Spot at(int row, int col) const {
    return spot(first + row, col, first + row < end ? size : 0).shifted(int64_t{head} * size);
  }
};

// Starts to fill a tile of kRows rows, with zeros around `from`. It is whole after wait_for_copies and a barrier.
template <class S, int kRows>
TRIREME_DEVICE void read_tile(uint16_t* tile, const HeadRows& from) {
  constexpr int kPacks = S::kSize / kPack;
  constexpr int kRowsAtOnce = S::kThreads / kPacks;
  static_assert(kRows % kRowsAtOnce == 0);
  const int row = thread_in_block() / kPacks;
  const int col = thread_in_block() % kPacks * kPack;
  const auto place = [&](int i) { return reinterpret_cast<uint4*>(tile + (row + i * kRowsAtOnce) * S::kStride + col); };
  const Tensor& t = from.tensor;
  if (t.address % sizeof(uint4) == 0 && (t.stride | from.size) % kPack == 0) {
    const int rows = col < from.size ? from.end - from.first - row : 0;
    uintptr_t address = t.address + ((from.first + row) * t.stride + from.head * from.size + col) * sizeof(uint16_t);
    TRIREME_EACH(i, kRows / kRowsAtOnce) {
      const bool present = i * kRowsAtOnce < rows;
      copy_async(place(i), present ? address : t.address, present);
      address += kRowsAtOnce * t.stride * sizeof(uint16_t);
    }
    return;
  }
#pragma unroll 1
  for (int i = 0; i < kRows / kRowsAtOnce * kPack; ++i) {
    const Spot at = from.at(row + i / kPack * kRowsAtOnce, col);
    reinterpret_cast<uint16_t*>(place(i / kPack))[i % kPack] =
        i % kPack < at.count ? global<uint16_t>(address_of(t, at.row, at.col))[i % kPack] : 0;
  }
}

// Writes the block's results through an owned tile, which nobody may still be reading, so that rows leave in one piece.
template <class S>
TRIREME_DEVICE void write_tile(const HeadRows& to, uint16_t* tile, const Features<S>& sums) {
  uint16_t* own = tile + (S::warp_row() + thread_row()) * S::kStride + S::warp_feature() + thread_col();
  TRIREME_EACH(r, Features<S>::kOwnRows) {
    TRIREME_EACH(c, Features<S>::kOwnCols / 2) {
      *reinterpret_cast<uint32_t*>(own + row_offset(r) * S::kStride + col_offset(2 * c)) = sums.pair(r, 2 * c);
    }
  }
  __syncthreads();
  constexpr int kPacks = S::kSize / kPack;
#pragma unroll 1
  for (int i = thread_in_block(); i < S::kRows * kPacks; i += S::kThreads) {
    const int row = i / kPacks;
    const int col = i % kPacks * kPack;
    const uint4 bits = *reinterpret_cast<const uint4*>(tile + row * S::kStride + col);
    put(to.tensor, to.at(row, col), {{bits.x, bits.y, bits.z, bits.w}});
  }
}

// Whether the warp has anything to do with the streamed rows from `other` on.
template <class S, Own kOwn>
TRIREME_DEVICE bool warp_meets(const Share<kOwn>& share, int other) {
  const Range met = share.met_by_any(share.first + S::warp_row(), S::kWarpRows);
  return other < met.end && other + S::kStep > met.begin;
}

// Its error is about 2e-7 wherever the result lies, which is enough for a score.
TRIREME_DEVICE float fast_tanh(float x) { return 1 - 2 * fast_reciprocal(1 + fast_exp(2 * x)); }

// Turns dot products into scores, which are minus infinity where rows do not meet. Most tiles need no mask.
template <class S, Own kOwn>
TRIREME_DEVICE void score(Scores<S>& scores, const Share<kOwn>& share, int other, int query_head) {
  constexpr int kOwnRows = Scores<S>::kOwnRows;
  constexpr int kOwnCols = Scores<S>::kOwnCols;
  const int row = share.first + S::warp_row() + thread_row();
  const int col = other + thread_col();
  TRIREME_EACH(r, kOwnRows) scores.scale_row(r, share.p.scale * kLog2E);
  if (share.p.cap > 0) {
    TRIREME_EACH(r, kOwnRows) {
      TRIREME_EACH(c, kOwnCols) scores(r, c) = share.p.cap * fast_tanh(scores(r, c) * share.p.per_cap);
    }
  } else if (given(share.p.op.slopes)) {
    const float slope = share.p.slope(query_head);
    const auto distance = static_cast<float>(share.distance(row, col));
    TRIREME_EACH(r, kOwnRows) {
      TRIREME_EACH(c, kOwnCols) {
        const auto further = static_cast<float>(row_offset(r) - col_offset(c));
        scores(r, c) -= slope * (kOwn == Own::kKeys ? distance - further : distance + further);
      }
    }
  }
  const Range unmasked = share.met_by_all(share.first + S::warp_row(), S::kWarpRows);
  if (other >= unmasked.begin && other + S::kStep <= unmasked.end) return;
  TRIREME_EACH(r, kOwnRows) {
    const Range met = share.met_by(row + row_offset(r));
    const Range from_col{met.begin - col, met.end - col};
    TRIREME_EACH(c, kOwnCols) scores(r, c) = from_col.has(col_offset(c)) ? scores(r, c) : -kInfinity;
  }
}

}  // namespace trireme::cuda::kernels
