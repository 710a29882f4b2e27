#pragma once

// Runs of rows whose borders only the device knows, such as samples or an expert's tokens, cut into blocks of `size`.
// Run r has the slots from start / size + r on, which rise with r and so can be searched. A run's last slot may be
// empty.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {

// Enough for runs that have `rows` in all.
inline int64_t count_slots(const Tensor& starts, int64_t rows, int size) { return rows / size + starts.cols - 1; }

struct RunSlot {
  TRIREME_DEVICE RunSlot(const Tensor& starts, int size, int slot) {
    for (auto after = static_cast<int>(starts.cols) - 1; after - run > 1;) {
      const int middle = (run + after) / 2;
      (index_at(starts, middle) / size + middle <= slot ? run : after) = middle;
    }
    origin = index_at(starts, run);
    length = index_at(starts, run + 1) - origin;
    first = (slot - origin / size - run) * size;
  }

  TRIREME_DEVICE bool empty() const { return first >= length; }

  int run = 0;
  int origin;  // the run's first row
  int length;  // of the run
  int first;   // the slot's row within the run
};

}  // namespace trireme::cuda::kernels
