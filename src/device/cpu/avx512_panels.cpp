#include "device/cpu/avx512_panels.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include "device/cpu/avx512.h"

namespace trireme::cpu::avx512 {
namespace {

// The instruction multiplies pairs of neighbours along the depth. A pair is one 32-bit word.
using Pair = uint32_t;

constexpr int64_t kPairsInLine = kLine / sizeof(Pair);
constexpr int64_t kPieceCols = 2 * kPairsInLine;
constexpr int64_t kPairsOfLatency = 128;  // a shallower tile ends before its own result has come from memory

// Some rows of kPieceCols values of a bf16 matrix, past whose edges there are zeros.
struct Piece {
  TRIREME_AVX512_INLINE Piece(const Tensor& t, int64_t row, int64_t col)
      : data(t.row<uint16_t>(row) + col), rows(t.rows - row), stride(t.stride), held(first_of_32(t.cols - col)) {}

  TRIREME_AVX512_INLINE __m512i operator[](int64_t row) const {
    return row < rows ? _mm512_maskz_loadu_epi16(held, data + row * stride) : _mm512_setzero_si512();
  }

  const uint16_t* data;
  int64_t rows;
  int64_t stride;
  __mmask32 held;
};

TRIREME_AVX512_INLINE void pack_rows(Pair* to, const Piece piece) {
#pragma GCC unroll 8
  for (int64_t row = 0; row < kLanes; row += 2, to += kPanelCols) {
    if (row >= piece.rows) return;
    const __m512i first = piece[row];
    const __m512i second = piece[row + 1];
    _mm512_store_si512(to, _mm512_permutex2var_epi16(first, pairing(0, 32), second));
    _mm512_store_si512(to + kLanes, _mm512_permutex2var_epi16(first, pairing(16, 48), second));
  }
}

TRIREME_AVX512_INLINE void store_transposed(Pair* to, int64_t stride, int64_t rows, __m512i (&square)[kLanes]) {
  transpose_square(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (i < rows) _mm512_store_si512(to + i * stride, square[i]);
  }
}

TRIREME_AVX512_INLINE void pack_columns(Pair* to, const Piece piece, int64_t pairs) {
  __m512i square[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) square[i] = piece[i];
  store_transposed(to, kPanelCols, pairs, square);
}

TRIREME_AVX512_INLINE void transpose_piece(Pair* to, int64_t stride, const Piece piece, int64_t cols) {
  for (int col = 0; col < std::min(cols, kPieceCols); col += kLanes) {
    const __m512i pairs = pairing(col, 32 + col);
    __m512i square[kLanes];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) square[i] = _mm512_permutex2var_epi16(piece[2 * i], pairs, piece[2 * i + 1]);
    store_transposed(to + col * stride, stride, kLanes, square);
  }
}

TRIREME_AVX512 void pack_piece(const Tensor& to, const Tensor& from, PackedForm form, int64_t row, int64_t col) {
  const Piece piece(from, row, col);
  const auto in_panels = [&](int64_t depth, int64_t deep, int64_t across) {
    return to.row<Pair>(0) + (across / kPanelCols * divide_up(depth, 2) + deep / 2) * kPanelCols + across % kPanelCols;
  };
  switch (form) {
    case PackedForm::kPanels: return pack_rows(in_panels(from.rows, row, col), piece);
    case PackedForm::kPanelsOfTranspose:
      return pack_columns(in_panels(from.cols, col, row), piece, divide_up(from.cols - col, 2));
    case PackedForm::kTranspose:
      return transpose_piece(to.row<Pair>(col) + row / 2, to.stride / 2, piece, from.cols - col);
  }
}

// Rows of fp32 or bf16; absent if `data` is null.
struct Rows {
  Rows() = default;
  explicit Rows(const Tensor& t) : data(t ? t.row(0) : nullptr), size(size_of(t.dtype)), stride(t.stride * size) {}

  std::byte* at(int64_t row, int64_t col) const { return data + row * stride + col * size; }
  TRIREME_AVX512_INLINE __m512 load(int64_t row, int64_t col, __mmask16 mask) const {
    if (size == 4) return _mm512_maskz_loadu_ps(mask, at(row, col));
    return _mm512_castsi512_ps(
        _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, at(row, col))), 16));
  }

  std::byte* data = nullptr;
  int64_t size = 0;
  int64_t stride = 0;
};

// A Product, in the terms that a tile needs.
struct Block {
  Rows out;
  Rows addend;
  Rows bias;
  float scale;
  Rows a;
  const Pair* b;
  int64_t cols;
  int64_t pairs;
  int64_t rows_ahead;
};

template <int kRows, int kVectors>
TRIREME_AVX512_INLINE void store_tile(const Block& block, int64_t row, int64_t col, __m512 (&sums)[kRows][kVectors]) {
  const __mmask16 last = first_of_16(block.cols - col - (kVectors - 1) * kLanes);
  const auto mask = [&](int v) -> __mmask16 { return v + 1 < kVectors ? 0xffff : last; };
#define TRIREME_EACH_SUM \
  _Pragma("GCC unroll 6") for (int r = 0; r < kRows; ++r) _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v)
  if (block.scale != 1) {
    TRIREME_EACH_SUM sums[r][v] *= block.scale;
  }
  if (const Rows bias = block.bias; bias.data != nullptr) {
    TRIREME_EACH_SUM sums[r][v] += bias.load(0, col + v * kLanes, mask(v));
  }
  if (const Rows addend = block.addend; addend.data != nullptr) {
    TRIREME_EACH_SUM sums[r][v] += addend.load(row + r, col + v * kLanes, mask(v));
  }
  std::byte* const out = block.out.at(row, col);
  const int64_t stride = block.out.stride;
  if (block.out.size == 4) {
    TRIREME_EACH_SUM _mm512_mask_storeu_ps(out + r * stride + v * kLine, mask(v), sums[r][v]);
  } else {
    TRIREME_EACH_SUM _mm256_mask_storeu_epi16(out + r * stride + v * kLine / 2, mask(v),
                                              reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sums[r][v])));
  }
#undef TRIREME_EACH_SUM
}

template <int kRows, int kVectors>
TRIREME_AVX512_INLINE void add_pair(__m512 (&sums)[kRows][kVectors], const std::byte* a, int64_t stride,
                                    const Pair* b) {
  __m512bh columns[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) columns[v] = reinterpret_cast<__m512bh>(_mm512_load_si512(b + v * kLanes));
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const auto pair = reinterpret_cast<__m512bh>(_mm512_broadcastd_epi32(_mm_loadu_si32(a + r * stride)));
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = _mm512_dpbf16_ps(sums[r][v], pair, columns[v]);
  }
}

template <int kRows, int kVectors>
TRIREME_AVX512 void multiply_tile(const Block& block, int64_t row, int64_t col) {
  __m512 sums[kRows][kVectors] = {};
  const Pair* b = block.b + col * block.pairs;
  const std::byte* a = block.a.at(row, 0);
  const int64_t stride = block.a.stride;
  int64_t left = block.pairs;
  if (block.rows_ahead > 0) {
    const int64_t out_bytes = kVectors * kLanes * block.out.size;
    const int64_t first = left < kPairsOfLatency ? row + kTileRows : row;
    for (int r = 0; r < kRows; ++r) {
      for (int64_t at = 0; at < out_bytes; at += kLine) _mm_prefetch(block.out.at(first + r, col) + at, _MM_HINT_T1);
    }
    // The next rows are fetched once, a few lines at a time, which never fills the core's queue. Memory is fastest
    // when it is read in order, which dense rows allow.
    const bool is_dense = stride == left * static_cast<int64_t>(sizeof(Pair));
    const int64_t apart = is_dense ? kLine : stride;
    const int64_t onward = is_dense ? kTileRows * kLine : kLine;
    const std::byte* next = a + block.rows_ahead * stride;
    for (; col == 0 && left >= kPairsInLine; left -= kPairsInLine, next += onward) {
#pragma GCC unroll 6
      for (int r = 0; r < kTileRows; ++r) _mm_prefetch(next + r * apart, _MM_HINT_T1);
#pragma GCC unroll 2
      for (int i = 0; i < kPairsInLine; ++i, a += sizeof(Pair), b += kPanelCols) add_pair(sums, a, stride, b);
    }
  }
#pragma GCC unroll 2
  for (; left > 0; --left, a += sizeof(Pair), b += kPanelCols) add_pair(sums, a, stride, b);
  store_tile(block, row, col, sums);
}

template <int kRows>
constexpr std::array kTilesByVectors = {multiply_tile<kRows, 1>, multiply_tile<kRows, 2>, multiply_tile<kRows, 3>,
                                        multiply_tile<kRows, 4>};
constexpr std::array kTiles = {kTilesByVectors<1>, kTilesByVectors<2>, kTilesByVectors<3>,
                               kTilesByVectors<4>, kTilesByVectors<5>, kTilesByVectors<6>};

void multiply_tiles(const Product& product, std::span<Packer> meanwhile) {
  const Block block{Rows(product.out), Rows(product.addend),        Rows(product.bias), product.scale,
                    Rows(product.a),   product.panels.row<Pair>(0), product.out.cols,   divide_up(product.a.cols, 2),
                    product.rows_ahead};
  for_each_tile(product.out, kPanelCols, meanwhile, [&](int64_t row, int64_t rows, int64_t col, int64_t cols) {
    kTiles[rows - 1][divide_up(cols, kLanes) - 1](block, row, col);
  });
}

// A shallow tile is over in a few hundred cycles. With no call or branch between them, one's stores overlap the next.
template <int kVectors, bool kAccumulates>
TRIREME_AVX512 int64_t multiply_whole_tiles(const Tensor& out, const Tensor& a, const Pair* panel,
                                            Lookahead& meanwhile) {
  const int64_t pairs = divide_up(a.cols, 2);
  const int64_t stride = 2 * a.stride;
  const int64_t out_stride = out.stride;
  const int64_t rows = out.rows / kTileRows * kTileRows;
  const auto* of_a = a.row(0);
  auto* to = out.row<float>(0);
  for (int64_t row = 0; row < rows; row += kTileRows, of_a += kTileRows * stride, to += kTileRows * out_stride) {
    meanwhile.advance();
    __m512 sums[kTileRows][kVectors] = {};
#pragma GCC unroll 2
    for (int64_t i = 0; i < pairs; ++i) add_pair(sums, of_a + i * sizeof(Pair), stride, panel + i * kPanelCols);
#pragma GCC unroll 6
    for (int r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        float* const at = to + r * out_stride + v * kLanes;
        _mm512_storeu_ps(at, kAccumulates ? sums[r][v] + _mm512_loadu_ps(at) : sums[r][v]);
      }
    }
  }
  return rows;
}

template <bool kAccumulates>
constexpr std::array kWholeTiles = {multiply_whole_tiles<1, kAccumulates>, multiply_whole_tiles<2, kAccumulates>,
                                    multiply_whole_tiles<3, kAccumulates>, multiply_whole_tiles<4, kAccumulates>};

}  // namespace

const PanelKernel kKernel = {.panel_cols = kPanelCols,
                             .most_depth = 1536,
                             .block_bytes = 256 << 10,
                             .strip_work = 1 << 22,
                             .pack_piece = pack_piece,
                             .multiply = multiply_tiles};

void pack_panels(const Tensor& to, const Tensor& b, bool is_transposed) {
  Packer(kKernel, to, b, is_transposed ? PackedForm::kPanelsOfTranspose : PackedForm::kPanels, /*prefetches=*/false)
      .finish();
}

void transpose(const Tensor& to, const Tensor& a) {
  Packer(kKernel, to, a, PackedForm::kTranspose, /*prefetches=*/false).finish();
}

Tensor packed(const Tensor& b, Workspace& workspace) {
  const Tensor panels = workspace.take(DType::kBF16, b.cols, round_up(b.rows, kPanelCols));
  pack_panels(panels, b, /*is_transposed=*/true);
  return panels;
}

void multiply(const Tensor& out, const Tensor& a, const Tensor& panels, bool accumulate, Lookahead& meanwhile) {
  int64_t done = 0;
  for (int64_t col = 0; col < out.cols; col += kPanelCols) {
    const int64_t cols = std::min(kPanelCols, out.cols - col);
    const auto whole_tiles = (accumulate ? kWholeTiles<true> : kWholeTiles<false>)[cols / kLanes - 1];
    done = whole_tiles(out.col_range(col, cols), a, panels.row<Pair>(0) + col * divide_up(a.cols, 2), meanwhile);
  }
  if (done == out.rows) return;
  const Tensor rest = out.row_range(done, out.rows - done);
  multiply_tiles({rest, a.row_range(done, rest.rows), panels, accumulate ? rest : Tensor{}}, {});
}

void multiply_streamed(const Tensor& out, const Tensor& a, const Tensor& panels) {
  constexpr int64_t kBytesAhead = 8192;
  multiply_tiles({.out = out, .a = a, .panels = panels, .rows_ahead = kTileRows + divide_up(kBytesAhead, 2 * a.stride)},
                 {});
}

}  // namespace trireme::cpu::avx512
#endif
