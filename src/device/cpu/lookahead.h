#pragma once

#include <array>

#include "device/cpu/panels.h"

namespace trireme::cpu {

// Asks L2 for all of a matrix's lines at once. A copy would wait for each row's in turn, if they lie far apart.
inline void prefetch(const Tensor& t) {
  const int64_t bytes = t.cols * size_of(t.dtype);
  for (int64_t row = 0; row < t.rows; ++row) {
    for (int64_t at = 0; at < bytes; at += kLine) __builtin_prefetch(t.row(row) + at, 0, /*to L2*/ 2);
  }
}

// Matrices that a thread will want next. It asks L2 for a row of them between two tiles of a matmul, where that is
// free. Asked for all at once, they would fill the core's queue and hold it up.
class Lookahead {
 public:
  // An absent one is left out.
  void add(const Tensor& t) {
    if (count_ == kMost) finish();
    if (t && t.rows > 0) wanted_[count_++] = t;
  }

  void advance() {
    if (next_ == count_) return;
    const Tensor& t = wanted_[next_];
    prefetch({reinterpret_cast<uintptr_t>(t.row(row_)), t.dtype, t.place, 1, t.cols});
    if (++row_ < t.rows) return;
    row_ = 0;
    if (++next_ == count_) next_ = count_ = 0;
  }

  void finish() {
    while (count_ > 0) advance();
  }

 private:
  static constexpr int kMost = 12;

  std::array<Tensor, kMost> wanted_;
  int count_ = 0;
  int next_ = 0;
  int64_t row_ = 0;
};

}  // namespace trireme::cpu
