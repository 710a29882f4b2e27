#pragma once

// Where a thread is, and how threads join their values. Grids and blocks have one dimension.

#include <limits>

#include "device/cuda/kernels/intrinsics.cuh"

namespace trireme::cuda::kernels {

inline constexpr int kLanes = 32;
inline constexpr int kThreads = 256;  // of a block, where nothing else decides
inline constexpr int kMostThreads = 512;
inline constexpr int kJoinBytes = kMostThreads / kLanes * sizeof(double);  // of shared memory, for `across_block`

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLog2E = 1.4426950408889634F;
inline constexpr float kLn2 = 0.6931471805599453F;

// std::min and std::max take references, which device code cannot have to a constant.
template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// Not __cvta_global_to_generic, with which nvcc 12.2 and 13.0 never finish compiling the attention kernels.
template <class T>
TRIREME_DEVICE T* global(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

TRIREME_DEVICE float fast_exp(float x) { return fast_exp2(x * kLog2E); }

// The slope of tanh where its value is `tanh`; 0 beyond 1, as for a masked score or a value that was rounded up.
TRIREME_DEVICE float slope_of_tanh(float tanh) { return fmaxf(0, 1 - tanh * tanh); }

TRIREME_DEVICE int thread_in_block() { return static_cast<int>(threadIdx.x); }
TRIREME_DEVICE int lane_in_warp() { return static_cast<int>(threadIdx.x % kLanes); }
TRIREME_DEVICE int warp_in_block() { return static_cast<int>(threadIdx.x / kLanes); }
TRIREME_DEVICE int64_t thread_in_grid() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

struct Sum {
  template <class T>
  TRIREME_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  TRIREME_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Joins the values of each run of `lanes` lanes, a power of two, and gives all of them the same bits.
template <class Join, class T>
TRIREME_DEVICE T across_lanes(T value, int lanes = kLanes) {
#pragma unroll
  for (int mask = 1; mask < kLanes; mask *= 2) {
    if (mask < lanes) value = Join{}(value, shuffle_xor(value, mask));
  }
  return value;
}

// The same for a block of whole warps.
template <class Join, class T>
TRIREME_DEVICE T across_block(T value) {
  value = across_lanes<Join>(value);
  T* of_warp = shared<T>();
  if (lane_in_warp() == 0) of_warp[warp_in_block()] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kLanes; ++warp) value = Join{}(value, of_warp[warp]);
  __syncthreads();
  return value;
}

}  // namespace trireme::cuda::kernels
