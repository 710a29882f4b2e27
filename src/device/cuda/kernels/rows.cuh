#pragma once

#include <cstdint>

namespace trireme::cuda::kernels {

// SumRows uses only this much, from the start of the workspace, so the rest may hold the rows that it sums.
inline constexpr int64_t kSumRowsBytes = int64_t{1} << 20;

}  // namespace trireme::cuda::kernels
