#include "device/cpu/avx2_panels.h"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <array>

#define TRIREME_AVX2 __attribute__((target("avx2,fma")))
#define TRIREME_AVX2_INLINE TRIREME_AVX2 inline __attribute__((always_inline))

namespace trireme::cpu::avx2 {
namespace {

constexpr int kLanes = 8;
constexpr int64_t kPanelCols = 2 * kLanes;  // a line; a panel is [depth, kPanelCols]

TRIREME_AVX2_INLINE __m256i first_lanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(std::min<int64_t>(count, kLanes))),
                            _mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0));
}

// Masked accesses are slow on some processors, so whole vectors do without. Lanes from `count` on read as zero.
TRIREME_AVX2_INLINE __m256 load(const float* from, int64_t count) {
  return count >= kLanes ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(count));
}
TRIREME_AVX2_INLINE void store(float* to, int64_t count, __m256 values) {
  count >= kLanes ? _mm256_storeu_ps(to, values) : _mm256_maskstore_ps(to, first_lanes(count), values);
}

// Transposes the square of `from` that starts here, with zeros past its edges, and stores the first `rows` rows.
TRIREME_AVX2_INLINE void transpose_square(float* to, int64_t stride, int64_t rows, const Tensor& from, int64_t row,
                                          int64_t col) {
  const float* first = from.row<float>(row) + col;
  const int64_t from_stride = from.stride;
  __m256 square[kLanes];
  __m256 other[kLanes];
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i) square[i] = load(first + i * from_stride, row + i < from.rows ? from.cols - col : 0);
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 2) {
    other[i] = _mm256_unpacklo_ps(square[i], square[i + 1]);
    other[i + 1] = _mm256_unpackhi_ps(square[i], square[i + 1]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 2) {
    const int at = i / 4 * 4 + i % 4 / 2;
    square[i] = _mm256_shuffle_ps(other[at], other[at + 2], 0x44);
    square[i + 1] = _mm256_shuffle_ps(other[at], other[at + 2], 0xee);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kLanes / 2; ++i) {
    if (i < rows) _mm256_store_ps(to + i * stride, _mm256_permute2f128_ps(square[i], square[i + 4], 0x20));
    if (i + 4 < rows) _mm256_store_ps(to + (i + 4) * stride, _mm256_permute2f128_ps(square[i], square[i + 4], 0x31));
  }
}

TRIREME_AVX2 void pack_piece(const Tensor& to, const Tensor& from, PackedForm form, int64_t row, int64_t col) {
  if (form == PackedForm::kPanels) {
    float* panel = to.row<float>(0) + col * from.rows + row * kPanelCols;
    const float* values = from.row<float>(row) + col;
    const int64_t cols = from.cols - col;
    const int64_t stride = from.stride;
    for (int64_t left = std::min(kPanelCols, from.rows - row); left > 0;
         --left, panel += kPanelCols, values += stride) {
      _mm256_store_ps(panel, load(values, cols));
      _mm256_store_ps(panel + kLanes, load(values + kLanes, cols - kLanes));
    }
    return;
  }
  const bool is_panel = form == PackedForm::kPanelsOfTranspose;
  float* const first = is_panel ? to.row<float>(0) + row * from.cols + col * kPanelCols : to.row<float>(col) + row;
  const int64_t stride = is_panel ? kPanelCols : to.stride;
  for (const int down : {0, kLanes}) {
    for (const int across : {0, kLanes})
      transpose_square(first + across * stride + down, stride, from.cols - col - across, from, row + down,
                       col + across);
  }
}

template <int kRows, int kVectors>
TRIREME_AVX2_INLINE void add_step(__m256 (&sums)[kRows][kVectors], const float* a, int64_t stride, const float* b) {
  __m256 columns[kVectors];
#pragma GCC unroll 2
  for (int v = 0; v < kVectors; ++v) columns[v] = _mm256_load_ps(b + v * kLanes);
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const __m256 value = _mm256_set1_ps(a[r * stride]);
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) sums[r][v] = _mm256_fmadd_ps(value, columns[v], sums[r][v]);
  }
}

template <int kRows, int kVectors>
TRIREME_AVX2 void multiply_tile(const Product& p, int64_t row, int64_t col) {
  __m256 sums[kRows][kVectors] = {};
  const float* a = p.a.row<float>(row);
  const float* b = p.panels.row<float>(0) + col * p.a.cols;
  float* const out = p.out.row<float>(row) + col;
  const int64_t stride = p.a.stride;
  const int64_t out_stride = p.out.stride;
  int64_t left = p.a.cols;
  if (p.rows_ahead > 0) {
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) _mm_prefetch(out + (kTileRows + r) * out_stride, _MM_HINT_T1);
    for (; col == 0 && left >= kPanelCols; left -= kPanelCols) {
#pragma GCC unroll 6
      for (int r = 0; r < kTileRows; ++r) _mm_prefetch(a + (p.rows_ahead + r) * stride, _MM_HINT_T1);
#pragma GCC unroll 4
      for (int i = 0; i < kPanelCols; ++i, ++a, b += kPanelCols) add_step(sums, a, stride, b);
    }
  }
#pragma GCC unroll 4
  for (; left > 0; --left, ++a, b += kPanelCols) add_step(sums, a, stride, b);

  const __m256 scale = _mm256_set1_ps(p.scale);
  const float* const addend = p.addend ? p.addend.row<float>(row) + col : nullptr;
  const int64_t addend_stride = p.addend.stride;
#pragma GCC unroll 2
  for (int v = 0; v < kVectors; ++v) {
    const int64_t at = int64_t{v} * kLanes;
    const int64_t count = p.out.cols - col - at;
    const __m256 bias = p.bias ? load(p.bias.row<float>(0) + col + at, count) : _mm256_setzero_ps();
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      __m256 sum = _mm256_fmadd_ps(sums[r][v], scale, bias);
      if (addend != nullptr) sum += load(addend + r * addend_stride + at, count);
      store(out + r * out_stride + at, count, sum);
    }
  }
}

template <int kRows>
constexpr std::array kTilesByVectors = {multiply_tile<kRows, 1>, multiply_tile<kRows, 2>};
constexpr std::array kTiles = {kTilesByVectors<1>, kTilesByVectors<2>, kTilesByVectors<3>,
                               kTilesByVectors<4>, kTilesByVectors<5>, kTilesByVectors<6>};

void multiply_tiles(const Product& product, std::span<Packer> meanwhile) {
  for_each_tile(product.out, kPanelCols, meanwhile, [&](int64_t row, int64_t rows, int64_t col, int64_t cols) {
    kTiles[rows - 1][divide_up(cols, kLanes) - 1](product, row, col);
  });
}

}  // namespace

const PanelKernel kKernel = {.panel_cols = kPanelCols,
                             .most_depth = 1024,
                             .block_bytes = 192 << 10,
                             .strip_work = 1 << 20,
                             .pack_piece = pack_piece,
                             .multiply = multiply_tiles};

}  // namespace trireme::cpu::avx2
#endif
