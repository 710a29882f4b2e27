#pragma once

#include <algorithm>
#include <cstdint>

namespace trireme {

// Says where a rank's flat piece of a matrix lies in the whole, logical matrix. The rank holds a block of it, and
// the piece is a run of that block's elements, row after row.
struct Window {
  int64_t origin = 0;        // logical index of the block's first element
  int64_t cols = 1;          // of the block
  int64_t logical_cols = 1;  // of the whole matrix
  int64_t first = 0;         // of the piece, within the block

  Window from(int64_t offset) const { return {origin, cols, logical_cols, first + offset}; }

  // Calls body(offset in the piece, logical index, count) for each stretch of [begin, end) that is unbroken in both.
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, const Body& body) const {
    while (begin < end) {
      const int64_t col = (first + begin) % cols;
      const int64_t count = cols == logical_cols ? end - begin : std::min(end - begin, cols - col);
      body(begin, origin + (first + begin) / cols * logical_cols + col, count);
      begin += count;
    }
  }
};

}  // namespace trireme
