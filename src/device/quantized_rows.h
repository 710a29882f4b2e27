#pragma once

// Quantised weights; see ops.h for the conventions.

#include "base/tensor.h"

namespace trireme {

// How a quantised matrix of C columns is stored. A row is a record of 32-bit words that needs no other row, so rows can
// be split, sharded and reordered at will, and each value stays what its logical index made it. A record holds:
//
//   phase    int32    where its first column lies within a span, or without spans within a block
//   offset   fp32
//   spans    fp32     a scale for each span that it reaches
//   blocks   bytes    a code for each block that it reaches
//   codes    nibbles or bytes, the lower half of a byte first
struct RowFormat {
  static constexpr int64_t kPhaseWord = 0;
  static constexpr int64_t kOffsetWord = 1;
  static constexpr int64_t kSpansWord = 2;

  int bits = 0;         // of a code: 4 or 8, and 0 for a matrix that is not quantised
  int block_shift = 0;  // a block is 2 to this many columns, and lies within a span; 0 for none
  int span_shift = 0;   // the same

  explicit constexpr operator bool() const { return bits > 0; }
  // The columns that share all their scales.
  constexpr int64_t run() const { return int64_t{1} << (block_shift > 0 ? block_shift : span_shift); }
  constexpr int64_t period() const { return int64_t{1} << (span_shift > 0 ? span_shift : block_shift); }
  constexpr int64_t span_of(int64_t phase, int64_t col) const { return (phase + col) >> span_shift; }
  constexpr int64_t block_of(int64_t phase, int64_t col) const {
    return ((phase + col) >> block_shift) - (phase >> block_shift);
  }

  constexpr int64_t blocks_word(int64_t cols) const { return kSpansWord + reached(cols, span_shift); }
  constexpr int64_t codes_word(int64_t cols) const {
    return blocks_word(cols) + divide_up(reached(cols, block_shift), 4);
  }
  constexpr int64_t words(int64_t cols) const { return codes_word(cols) + divide_up(cols * bits, 32); }

  bool operator==(const RowFormat&) const = default;

 private:
  static constexpr int64_t reached(int64_t cols, int shift) {
    return shift > 0 ? divide_up(cols - 1, int64_t{1} << shift) + 1 : 0;
  }
};

namespace op {

// out = levels[code] * fma(block_levels[the block's code], the span's scale, offset). A factor that the format lacks
// is 1.
struct Dequantize {
  Tensor out;           // [R, C]
  Tensor rows;          // [R, format.words(C)] int32
  Tensor levels;        // [1, 2^bits] fp32
  Tensor block_levels;  // [1, 256] fp32; given with blocks
  RowFormat format;
};

}  // namespace op
}  // namespace trireme
