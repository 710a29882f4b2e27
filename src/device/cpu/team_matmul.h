#pragma once

#include <span>

#include "device/cpu/matmul.h"
#include "device/cpu/paces.h"

namespace trireme::cpu {

// Shares a matmul out over the threads. Where each can be given whole rows of the output, that is faster than
// oneDNN's own division; the rest is left to `team`.
void run(const op::Matmul& op, Multiplier& team, std::span<Multiplier> per_thread, Paces& paces, Workspace workspace);

// A result cut into a block of at most [rows, cols] for each thread, `across` of them side by side. Of all such cuts,
// it is the one whose busiest thread has least to multiply and to read.
struct ThreadGrid {
  ThreadGrid(int64_t all_rows, int64_t all_cols, int threads);

  int across = 1;
  int64_t rows = 0;
  int64_t cols = 0;
};

}  // namespace trireme::cpu
