#include "device/cpu/avx512_matmul.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "device/cpu/matmul.h"

#ifdef __x86_64__
#include "device/cpu/avx512.h"

namespace trireme::cpu {
namespace {

using namespace avx512;

// The instruction multiplies pairs of neighbours along the depth. A pair is one 32-bit word.
using Pair = uint32_t;

constexpr int kRows = 6;  // of a tile of the result, which is held in registers
constexpr int64_t kCols = kPanelCols;
constexpr int64_t kLine = 64;  // bytes
constexpr int64_t kMostDepth = 1024;
constexpr int64_t kPackedBytes = 256 << 10;  // of `b`; it stays in L2, beside the next block on its way there
constexpr int64_t kCachedValues = 1 << 15;   // so small a `b` is a tile that the caller has just made
constexpr int64_t kMostRows = 1026;

// A bf16 matrix, past whose edges there are zeros.
struct Operand {
  explicit Operand(const Tensor& t) : data(t.row<uint16_t>(0)), rows(t.rows), cols(t.cols), stride(t.stride) {}

  // 16 pairs along a row.
  TRIREME_AVX512_INLINE __m512i along(int64_t row, int64_t col) const {
    return row < rows ? _mm512_maskz_loadu_epi16(first_of_32(cols - col), data + row * stride + col)
                      : _mm512_setzero_si512();
  }
  // 16 pairs of this row's and the next one's values.
  TRIREME_AVX512_INLINE __m512i across(int64_t row, int64_t col) const {
    return _mm512_or_si512(widened(row, col), _mm512_slli_epi32(widened(row + 1, col), 16));
  }
  TRIREME_AVX512_INLINE __m512i widened(int64_t row, int64_t col) const {
    if (row >= rows) return _mm512_setzero_si512();
    return _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(first_of_16(cols - col), data + row * stride + col));
  }

  const uint16_t* data;
  int64_t rows;
  int64_t cols;
  int64_t stride;
};

// `to` becomes a panel [pairs, kCols] for each kCols columns of the result.
TRIREME_AVX512 void pack_b(Pair* to, const Operand b, bool is_transposed, int64_t pairs) {
  const auto at = [&](int64_t pair, int64_t col) { return to + (col / kCols * pairs + pair) * kCols + col % kCols; };
  const __m512i low = pairing(0, 32);
  const __m512i high = pairing(16, 48);
  for (int64_t pair = 0; !is_transposed && pair < pairs; ++pair) {
    for (int64_t col = 0; col < b.cols; col += 2 * kLanes) {
      const __m512i first = b.along(2 * pair, col);
      const __m512i second = b.along(2 * pair + 1, col);
      _mm512_store_si512(at(pair, col), _mm512_permutex2var_epi16(first, low, second));
      _mm512_store_si512(at(pair, col) + kLanes, _mm512_permutex2var_epi16(first, high, second));
    }
  }
  for (int64_t col = 0; is_transposed && col < b.rows; col += kLanes) {
    for (int64_t pair = 0; pair < pairs; pair += kLanes) {
      __m512i square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = b.along(col + i, 2 * pair);
      transpose_square(square);
      Pair* const first = at(pair, col);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (pair + i < pairs) _mm512_store_si512(first + i * kCols, square[i]);
      }
    }
  }
}

// `to` [a's columns, its rows] has room for whole squares.
TRIREME_AVX512 void transpose_a(const Tensor& to, const Operand a) {
  auto* const pairs = to.row<Pair>(0);
  const int64_t stride = to.stride / 2;
  for (int64_t row = 0; row < a.rows; row += 2 * kLanes) {
    for (int64_t col = 0; col < a.cols; col += kLanes) {
      __m512i square[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        square[i] = a.across(row + 2 * i, col);
        _mm_prefetch(a.data + (row + 2 * kLanes + 2 * i + col / kLanes % 2) * a.stride + col, _MM_HINT_T1);
      }
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) _mm512_store_si512(pairs + (col + i) * stride + row / 2, square[i]);
    }
  }
}

// Brings a block of memory into L2, a few lines at a time.
class Prefetcher {
 public:
  Prefetcher(const Tensor& block, int64_t calls)
      : row_(block.row(0)),
        rows_left_(block.rows),
        row_bytes_(block.cols * 2),
        stride_(block.stride * 2),
        lines_(divide_up(block.rows * divide_up(row_bytes_, kLine), calls)) {}

  TRIREME_AVX512_INLINE void advance() {
    for (int64_t i = 0; i < lines_ && rows_left_ > 0; ++i) {
      _mm_prefetch(row_ + at_, _MM_HINT_T1);
      if ((at_ += kLine) < row_bytes_) continue;
      at_ = 0;
      row_ += stride_;
      --rows_left_;
    }
  }

 private:
  const std::byte* row_;
  int64_t rows_left_;
  int64_t row_bytes_;
  int64_t stride_;
  int64_t lines_;
  int64_t at_ = 0;
};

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

// out = scale a b + bias + addend, for a packed `b`.
struct Block {
  Rows out;
  Rows addend;
  Rows bias;
  float scale;
  Rows a;
  const Pair* b;
  int64_t rows;
  int64_t cols;
  int64_t pairs;
  bool prefetches = true;  // false if all is in the cache
};

template <int kTileRows, int kVectors>
TRIREME_AVX512_INLINE void store_tile(const Block& block, int64_t row, int64_t col,
                                      __m512 (&sums)[kTileRows][kVectors]) {
  const __mmask16 last = first_of_16(block.cols - col - (kVectors - 1) * kLanes);
  const auto mask = [&](int v) -> __mmask16 { return v + 1 < kVectors ? 0xffff : last; };
#define TRIREME_EACH_SUM \
  _Pragma("GCC unroll 6") for (int r = 0; r < kTileRows; ++r) _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v)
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

constexpr int64_t kPairsInLine = kLine / sizeof(Pair);

template <int kTileRows, int kVectors>
TRIREME_AVX512 void multiply_tile(const Block& block, int64_t row, int64_t col, Prefetcher& next_b) {
  __m512 sums[kTileRows][kVectors] = {};
  const Pair* b = block.b + col * block.pairs;
  const std::byte* a = block.a.at(row, 0);
  const int64_t stride = block.a.stride;
  const int64_t out_lines = kVectors * kLanes * block.out.size / kLine;
  const int64_t run = block.prefetches ? kPairsInLine : block.pairs;
  for (int64_t done = 0, step = 0; done < block.pairs; done += run, ++step) {
    // Spread over the loop, these fetches never fill the core's queue.
    if (block.prefetches) {
      next_b.advance();
      for (int64_t i = 0; i < out_lines && step < kTileRows; ++i)
        _mm_prefetch(block.out.at(row + step, col) + i * kLine, _MM_HINT_T1);
      for (int r = 0; r < kRows && col == 0; ++r) _mm_prefetch(a + (kRows + r) * stride, _MM_HINT_T1);
    }
#pragma GCC unroll 2
    for (int64_t left = std::min(run, block.pairs - done); left > 0; --left, a += sizeof(Pair), b += kCols) {
      __m512bh columns[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) columns[v] = reinterpret_cast<__m512bh>(_mm512_load_si512(b + v * kLanes));
#pragma GCC unroll 6
      for (int r = 0; r < kTileRows; ++r) {
        const auto pair = reinterpret_cast<__m512bh>(_mm512_broadcastd_epi32(_mm_loadu_si32(a + r * stride)));
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = _mm512_dpbf16_ps(sums[r][v], pair, columns[v]);
      }
    }
  }
  store_tile(block, row, col, sums);
}

template <int kTileRows>
constexpr std::array kTilesByVectors = {multiply_tile<kTileRows, 1>, multiply_tile<kTileRows, 2>,
                                        multiply_tile<kTileRows, 3>, multiply_tile<kTileRows, 4>};
constexpr std::array kTiles = {kTilesByVectors<1>, kTilesByVectors<2>, kTilesByVectors<3>,
                               kTilesByVectors<4>, kTilesByVectors<5>, kTilesByVectors<6>};

// A tile's rows of `a` stay in L1, and the panels come from L2.
void multiply_block(const Block& block, const Tensor& next_b) {
  Prefetcher prefetcher(
      next_b, divide_up(block.rows, kRows) * divide_up(block.cols, kCols) * divide_up(block.pairs, kPairsInLine));
  for (int64_t row = 0; row < block.rows; row += kRows) {
    for (int64_t col = 0; col < block.cols; col += kCols) {
      const int64_t vectors = divide_up(std::min(kCols, block.cols - col), kLanes);
      kTiles[std::min<int64_t>(kRows, block.rows - row) - 1][vectors - 1](block, row, col, prefetcher);
    }
  }
}

// The size of as few equal parts as can be, each a multiple of `grain` and at most about `most`.
int64_t even_part(int64_t size, int64_t most, int64_t grain) {
  return round_up(divide_up(size, divide_up(size, most)), grain);
}

// For rows that fit the workspace. If the depth comes in parts and `out` is bf16, `sums` holds it in fp32 meanwhile.
void multiply_rows(const op::Matmul& op, int64_t depth_step, const Tensor& sums, Workspace workspace) {
  const int64_t depth = op.depth();
  const int64_t col_step =
      even_part(op.out.cols, std::max(kCols, kPackedBytes / 2 / depth_step / kCols * kCols), kCols);
  auto* const packed = workspace.take(DType::kBF16, depth_step, col_step).row<Pair>(0);
  // One line more, since rows that lie a power of two apart would share a few sets of the cache.
  const Tensor own_a =
      op.transpose_a ? workspace.take(DType::kBF16, round_up(op.out.rows, kLanes), depth_step + kLine / 2) : Tensor{};
  const auto b_at = [&](int64_t deep, int64_t col) {
    if (deep >= depth) return Tensor{};
    const int64_t count = std::min(depth_step, depth - deep);
    const int64_t cols = std::min(col_step, op.out.cols - col);
    return op.transpose_b ? op.b.row_range(col, cols).col_range(deep, count)
                          : op.b.row_range(deep, count).col_range(col, cols);
  };
  for (int64_t deep = 0; deep < depth; deep += depth_step) {
    const int64_t count = std::min(depth_step, depth - deep);
    if (op.transpose_a) transpose_a(own_a, Operand(op.a.row_range(deep, count)));
    const Tensor& out = deep + count < depth ? sums : op.out;
    const Tensor addend = deep > 0 ? sums : (op.accumulate ? op.out : Tensor{});
    for (int64_t col = 0; col < op.out.cols; col += col_step) {
      const int64_t cols = std::min(col_step, op.out.cols - col);
      const auto part = [&](const Tensor& t) { return t ? Rows(t.col_range(col, cols)) : Rows(); };
      pack_b(packed, Operand(b_at(deep, col)), op.transpose_b, divide_up(count, 2));
      multiply_block({part(out), part(addend), deep == 0 ? part(op.bias) : Rows(), op.scale,
                      Rows(op.transpose_a ? own_a : op.a.col_range(deep, count)), packed, op.out.rows, cols,
                      divide_up(count, 2), op.b.size() > kCachedValues},
                     col + cols < op.out.cols ? b_at(deep, col + cols) : b_at(deep + count, 0));
    }
  }
}

}  // namespace

void avx512::pack_panels(const Tensor& to, const Tensor& b, bool is_transposed) {
  pack_b(to.row<Pair>(0), Operand(b), is_transposed, divide_up(is_transposed ? b.cols : b.rows, 2));
}

Tensor avx512::packed(const Tensor& b, Workspace& workspace) {
  const Tensor panels = workspace.take(DType::kBF16, b.cols, round_up(b.rows, kCols));
  pack_panels(panels, b, /*is_transposed=*/true);
  return panels;
}

void avx512::multiply_streamed(const Tensor& out, const Tensor& a, const Tensor& panels) {
  Tensor ahead = a;
  ahead.address += round_up(8192, a.stride * 2) + kRows * a.stride * 2;
  multiply_block({Rows(out), Rows(), Rows(), 1, Rows(a), panels.row<Pair>(0), out.rows, out.cols, a.cols / 2}, ahead);
}

void avx512::transpose(const Tensor& to, const Tensor& a) { transpose_a(to, Operand(a)); }

void avx512::multiply(const Tensor& out, const Tensor& a, const Tensor& panels, bool accumulate) {
  multiply_block({Rows(out), accumulate ? Rows(out) : Rows(), Rows(), 1, Rows(a), panels.row<Pair>(0), out.rows,
                  out.cols, a.cols / 2, /*prefetches=*/false},
                 {});
}

bool suits_avx512_matmul(const op::Matmul& op) {
  static const bool has_units =
      bf16_matrix_units() != nullptr && std::string_view(bf16_matrix_units()) == "AVX-512 BF16";
  return has_units && op.a.dtype == DType::kBF16 && op.out.size() > 0 && op.depth() > 0 &&
         (op.transpose_a || op.depth() % 2 == 0);
}

void run_avx512_matmul(const op::Matmul& op, Workspace workspace) {
  constexpr int64_t kMostSummedCols = 768;
  const int64_t depth_step = even_part(op.depth(), kMostDepth, 2 * kLanes);
  const bool needs_sums = depth_step < op.depth() && op.out.dtype != DType::kF32;
  const int64_t col_step = needs_sums ? even_part(op.out.cols, kMostSummedCols, kCols) : op.out.cols;
  const int64_t row_bytes = 1 + (needs_sums ? 4 * col_step : 0) + (op.transpose_a ? 2 * depth_step + kLine : 0);
  const int64_t room = (workspace.bytes() - kPackedBytes) / row_bytes - 2 * kLanes;
  const int64_t row_step = even_part(op.out.rows, std::min(room, kMostRows), kRows);
  for (int64_t row = 0; row < op.out.rows; row += row_step) {
    for (int64_t col = 0; col < op.out.cols; col += col_step) {
      const op::Matmul part = block_of(op, row, std::min(row_step, op.out.rows - row), col,
                                       std::min(col_step, op.out.cols - col), 0, op.depth());
      Workspace rest = workspace;
      const Tensor sums = needs_sums ? rest.take(DType::kF32, part.out.rows, part.out.cols) : part.out;
      multiply_rows(part, depth_step, sums, rest);
    }
  }
}

}  // namespace trireme::cpu

#else

namespace trireme::cpu {

bool suits_avx512_matmul(const op::Matmul& /*op*/) { return false; }
void run_avx512_matmul(const op::Matmul& /*op*/, Workspace /*workspace*/) {
  expect(false, "the processor has AVX-512");
}

}  // namespace trireme::cpu

#endif
