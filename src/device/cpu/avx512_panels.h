#pragma once

// The steps of a matmul with AVX-512 BF16, on the calling thread: laying out its operands, and multiplying them.
// They exist only where `kIsCompiled`.

#include "device/cpu/workspace.h"
#include "device/ops.h"

namespace trireme::cpu::avx512 {

#ifdef __x86_64__
inline constexpr bool kIsCompiled = true;
#else
inline constexpr bool kIsCompiled = false;
#endif

inline constexpr int kTileRows = 6;  // of the part of a result that is held in registers
// A panel is [depth / 2, kPanelCols] pairs of neighbours along the depth, for so many of the result's columns.
inline constexpr int64_t kPanelCols = 64;

// Copies a bf16 matrix into the layout that `multiply` reads, a piece at a time. Between the tiles of a matmul that
// costs almost nothing: a piece has been fetched by its turn, and its stores drain while the next tile is multiplied.
class Packer {
 public:
  enum class Form {
    kPanels,  // of a `b`
    kPanelsOfTranspose,
    kTranspose,  // `to` has room for a multiple of 16 rows and 32 columns, and gets zeros there
  };

  Packer() = default;
  Packer(const Tensor& to, const Tensor& from, Form form, bool prefetches = true);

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

  Tensor to_;
  Tensor from_;
  Form form_ = Form::kPanels;
  bool prefetches_ = false;
  int64_t piece_rows_ = 0;
  int64_t left_ = 0;
  int64_t each_call_ = 0;
  int64_t fetched_ = 0;  // of those left
  Place next_;
  Place next_fetched_;
};

// These two are for what is in the cache.
void pack_panels(const Tensor& to, const Tensor& b, bool is_transposed);
void transpose(const Tensor& to, const Tensor& a);
// The panels of a transposed `b`, in the workspace.
Tensor packed(const Tensor& b, Workspace& workspace);

// out = scale a b + bias + addend. The depth is `a`'s columns, rounded up to pairs.
struct Product {
  Tensor out;
  Tensor a;
  Tensor panels;
  Tensor addend;  // optional, as is the bias
  Tensor bias;
  float scale = 1;
  int64_t rows_ahead = 0;  // how far ahead `a` is fetched, even past its end; 0 if all is in the cache

  int64_t tiles() const { return divide_up(out.rows, kTileRows) * divide_up(out.cols, kPanelCols); }
};

// It advances each packer once for each tile.
void multiply(const Product& product, std::span<Packer> meanwhile = {});
// out = a b, or +=, for what is in the cache. `out` is fp32, with a multiple of 16 columns.
void multiply(const Tensor& out, const Tensor& a, const Tensor& panels, bool accumulate);
// out = a b, for an `a` that comes from main memory, as do the rows that follow it.
inline void multiply_streamed(const Tensor& out, const Tensor& a, const Tensor& panels) {
  constexpr int64_t kBytesAhead = 8192;
  multiply({.out = out, .a = a, .panels = panels, .rows_ahead = kTileRows + divide_up(kBytesAhead, 2 * a.stride)});
}

}  // namespace trireme::cpu::avx512
