#pragma once

// fp32 matrices in a warp's registers, laid out as the tensor cores want them.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {

// A warp's matrix. A thread holds element (r, c) for r < kOwnRows and c < kOwnCols, which lies row_offset(r) and
// col_offset(c) from the thread's first. Four neighbouring lanes share a row.
template <int kRows, int kCols>
struct Fragments {
  static constexpr int kOwnRows = kRows / 8;
  static constexpr int kOwnCols = kCols / 4;

  TRIREME_DEVICE float& operator()(int r, int c) { return tiles[r / 2][c / 2][r % 2 * 2 + c % 2]; }
  TRIREME_DEVICE float operator()(int r, int c) const { return tiles[r / 2][c / 2][r % 2 * 2 + c % 2]; }
  TRIREME_DEVICE uint32_t pair(int r, int c) const { return two_bf16((*this)(r, c), (*this)(r, c + 1)); }
  TRIREME_DEVICE void scale_row(int r, float factor) { TRIREME_EACH(c, kOwnCols) (*this)(r, c) *= factor; }

  float tiles[kRows / 16][kCols / 8][4];
};

inline constexpr int kLanesPerRow = 4;
constexpr int row_offset(int r) { return 8 * r; }
constexpr int col_offset(int c) { return c / 2 * 8 + c % 2; }
TRIREME_DEVICE int thread_row() { return lane_in_warp() / kLanesPerRow; }
TRIREME_DEVICE int thread_col() { return lane_in_warp() % kLanesPerRow * 2; }

// A warp's part of a matmul whose operands are functions of a row and a column, which give 0 outside their matrices.
// That lets a kernel scale, mask or transpose as it reads, at the price of one load for each element. With `kNarrow`
// the operands are rounded to bf16 for the tensor cores.
template <bool kNarrow>
struct WarpTile {
  static constexpr int kRows = 16;
  static constexpr int kCols = 32;
  using Sums = Fragments<kRows, kCols>;

  template <class A, class B>
  TRIREME_DEVICE void add_product(int depth, const A& a, const B& b) {
    const int own_row = row + thread_row();
    if constexpr (kNarrow) {
#pragma unroll 1
      for (int k = thread_col(); k - thread_col() < depth; k += 16) {
        uint32_t of_a[4];
        TRIREME_EACH(i, 4) {
          of_a[i] = two_bf16(a(own_row + i % 2 * 8, k + i / 2 * 8), a(own_row + i % 2 * 8, k + i / 2 * 8 + 1));
        }
        TRIREME_EACH(n, kCols / 8) {
          const int j = col + 8 * n + thread_row();
          multiply_add(sums.tiles[0][n], of_a, two_bf16(b(k, j), b(k + 1, j)), two_bf16(b(k + 8, j), b(k + 9, j)));
        }
      }
    } else {
#pragma unroll 1
      for (int k = 0; k < depth; ++k) {
        const float of_a[] = {a(own_row, k), a(own_row + 8, k)};
        TRIREME_EACH(c, Sums::kOwnCols) {
          const float of_b = b(k, col + thread_col() + col_offset(c));
          TRIREME_EACH(r, Sums::kOwnRows) sums(r, c) += of_a[r] * of_b;
        }
      }
    }
  }

  // Calls body(row, column, sum) for each of this thread's elements.
  template <class Body>
  TRIREME_DEVICE void each(const Body& body) {
    TRIREME_EACH(r, Sums::kOwnRows) {
      TRIREME_EACH(c, Sums::kOwnCols)
      body(row + thread_row() + row_offset(r), col + thread_col() + col_offset(c), sums(r, c));
    }
  }

  // Sets dots[i] to the dot product of row i, as far as this tile has it, with that of `other`.
  template <class Other>
  TRIREME_DEVICE void dot_rows(float* dots, const Other& other) const {
    TRIREME_EACH(r, Sums::kOwnRows) {
      const int i = row + thread_row() + row_offset(r);
      float dot = 0;
      TRIREME_EACH(c, Sums::kOwnCols) dot += sums(r, c) * other(i, col + thread_col() + col_offset(c));
      dot = across_lanes<Sum>(dot, kLanesPerRow);
      if (thread_col() == 0) dots[i] = dot;
    }
  }

  int row;
  int col;
  Sums sums{};
};

// Shares the tiles of a result out over the block's warps.
template <bool kNarrow, class Body>
TRIREME_DEVICE void for_each_warp_tile(int rows, int cols, const Body& body) {
  using Tile = WarpTile<kNarrow>;
  const int across = (cols + Tile::kCols - 1) / Tile::kCols;
  const int tiles = (rows + Tile::kRows - 1) / Tile::kRows * across;
#pragma unroll 1
  for (int i = warp_in_block(); i < tiles; i += static_cast<int>(blockDim.x) / kLanes)
    body(Tile{i / across * Tile::kRows, i % across * Tile::kCols});
}

template <class Matrix>
struct Transposed {
  const Matrix& matrix;

  TRIREME_DEVICE float operator()(int row, int col) const { return matrix(col, row); }
};

template <class Matrix>
TRIREME_DEVICE Transposed<Matrix> transposed(const Matrix& matrix) {
  return {matrix};
}

}  // namespace trireme::cuda::kernels
