#pragma once

// Matmuls by our own kernels: of bf16 with AVX-512 BF16, and of fp32 where AVX2 is the widest set. Unlike oneDNN's,
// they take any strides, have no primitive to look up, and pack the next block of `b` while they multiply with the
// present one. An element's bits do not depend on the rows or columns that are computed with it, or on the thread.

#include "device/cpu/workspace.h"
#include "device/ops.h"

namespace trireme::cpu {

// False on other processors, AMX's among them, and in bf16 for an odd depth along the rows of `a`.
bool suits_packed_matmul(const op::Matmul& op);

inline constexpr int64_t kPackedMatmulBytes = 1 << 20;  // the least workspace of a thread

// On the calling thread.
void run_packed_matmul(const op::Matmul& op, Workspace workspace);
// Each thread has a block of the result, and then helps with those of its neighbours. A core that shares its units with
// another machine's, as in a cloud, is slower at times, and the whole team would otherwise wait for it.
void run_packed_matmul_in_team(const op::Matmul& op, Workspace workspace);

// A result cut into a block of at most [rows, cols] for each thread, `across` of them side by side. Of all such cuts,
// it is the one whose busiest thread has least to multiply and to read.
struct ThreadGrid {
  ThreadGrid(int64_t all_rows, int64_t all_cols, int threads);

  int across = 1;
  int64_t rows = 0;
  int64_t cols = 0;
};

}  // namespace trireme::cpu
