#pragma once

// What our own matmul kernels have in common. A kernel holds a tile of the result in registers. It reads the tile's
// rows of `a` as they lie, from L1, and `b` from L2, where it has been packed into a panel for each tile's columns.

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/tensor.h"

namespace trireme::cpu {

inline constexpr int kTileRows = 6;
inline constexpr int64_t kLine = 64;  // bytes

enum class PackedForm {
  kPanels,  // of a `b`
  kPanelsOfTranspose,
  kTranspose,  // of an `a`. Its room is a multiple of 16 rows and of a line's columns, and gets zeros past the edges
};

// out = scale a b + bias + addend.
struct Product {
  Tensor out;
  Tensor a;
  Tensor panels;
  Tensor addend;  // optional, as is the bias
  Tensor bias;
  float scale = 1;
  int64_t rows_ahead = 0;  // how far ahead `a` is fetched, even past its end; 0 if all is in the cache
};

class Packer;

struct PanelKernel {
  int64_t panel_cols;
  int64_t most_depth;   // so that a tile's rows of `a` stay in L1
  int64_t block_bytes;  // of `b`, so that two blocks stay in L2
  int64_t strip_work;   // the multiply-adds of some 20 microseconds
  // Packs the piece that starts here. It is a line wide, and has 16 rows, or for kTranspose as many as it has columns.
  void (*pack_piece)(const Tensor& to, const Tensor& from, PackedForm form, int64_t row, int64_t col);
  // Advances each packer once for each tile.
  void (*multiply)(const Product& product, std::span<Packer> meanwhile);

  int64_t tiles(int64_t rows, int64_t cols) const { return divide_up(rows, kTileRows) * divide_up(cols, panel_cols); }
};

// Copies a matrix into the layout that a kernel reads, a piece at a time. Between the tiles of a matmul that
// costs almost nothing: a piece has been fetched by its turn, and its stores drain while the next tile is multiplied.
class Packer {
 public:
  Packer() = default;
  Packer(const PanelKernel& kernel, const Tensor& to, const Tensor& from, PackedForm form, bool prefetches);

  // So that this many calls of `advance` do all that is left.
  void spread_over(int64_t calls);
  void advance() {
    if (left_ > 0) pack(each_call_);
  }
  void finish() { pack(left_); }

 private:
  struct Place {
    int64_t row = 0;
    int64_t col = 0;
  };

  void pack(int64_t pieces);
  void prefetch(int64_t pieces);
  void move_on(Place& place) const;

  decltype(PanelKernel::pack_piece) pack_piece_ = nullptr;
  Tensor to_;
  Tensor from_;
  PackedForm form_ = PackedForm::kPanels;
  bool prefetches_ = false;
  int64_t piece_rows_ = 0;
  int64_t piece_cols_ = 0;
  int64_t left_ = 0;
  int64_t each_call_ = 0;
  int64_t fetched_ = 0;  // of those left
  Place next_;
  Place next_fetched_;
};

// The loop of a kernel's `multiply`. It calls tile(row, rows, col, cols).
template <class Tile>
void for_each_tile(const Tensor& out, int64_t panel_cols, std::span<Packer> meanwhile, const Tile& tile) {
  for (int64_t row = 0; row < out.rows; row += kTileRows) {
    for (int64_t col = 0; col < out.cols; col += panel_cols) {
      for (Packer& packer : meanwhile) packer.advance();
      tile(row, std::min<int64_t>(kTileRows, out.rows - row), col, std::min(panel_cols, out.cols - col));
    }
  }
}

}  // namespace trireme::cpu
