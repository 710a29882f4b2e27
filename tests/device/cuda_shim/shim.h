#pragma once

// What nvcc and device/cuda/kernels/intrinsics.cuh give the kernels, for a host compiler. It goes before each of their
// files.

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "device/cuda/kernels/kernels.h"
#include "device/cuda_shim/fibres.h"

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define TRIREME_DEVICE inline

namespace trireme::cuda::kernels {

inline constexpr const test::shim::Index& threadIdx = test::shim::position.thread;
inline constexpr const test::shim::Index& blockIdx = test::shim::position.block;
inline constexpr const test::shim::Index& blockDim = test::shim::position.threads;
inline constexpr const test::shim::Index& gridDim = test::shim::position.blocks;

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

using std::isnan;
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
inline void __syncthreads() { test::shim::sync_block(); }
inline void __syncwarp() { test::shim::sync_warp(); }

template <class Arguments>
void start(void (*kernel)(Arguments), int64_t blocks, int threads, int shared_bytes, const Queue& queue,
           const Arguments& arguments) {
  const auto call = [kernel, arguments] { kernel(arguments); };
  const auto invoke = [](const void* erased) { (*static_cast<decltype(&call)>(erased))(); };
  static_assert(std::is_trivially_copyable_v<Arguments>);
  if (blocks > 0)
    test::shim::submit({blocks, threads, shared_bytes, queue.most_shared_bytes, invoke}, &call, sizeof(call),
                       queue.stream);
}

template <class T>
T* shared() {
  return static_cast<T*>(test::shim::shared_memory());
}

template <class T>
T shuffle_xor(T value, int mask) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = test::shim::shuffle_xor(bits, mask);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

inline float flushed(float x) { return std::fabs(x) < 0x1p-126F ? 0 : x; }
inline float fast_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float fast_sin(float x) { return std::sin(x); }
inline float fast_cos(float x) { return std::cos(x); }
inline float fast_reciprocal(float x) { return flushed(1 / flushed(x)); }

inline uint64_t high_product(uint64_t a, uint64_t b) { return static_cast<uint64_t>(__uint128_t{a} * b >> 64); }

inline uint32_t two_bf16(float first, float second) {
  return BFloat16::from(first).bits | uint32_t{BFloat16::from(second).bits} << 16;
}

inline void add_atomically(float* sum, float term) { *sum += term; }

template <class T>
void copy_async(T* to, uintptr_t from, bool present) {
  const T value = present ? *reinterpret_cast<const T*>(from) : T{};  // NOLINT(performance-no-int-to-ptr)
  test::shim::copy_later(to, &value, sizeof(T));
}

inline void wait_for_copies() { test::shim::finish_copies(); }

inline void load_matrices(uint32_t (&to)[4], const uint16_t* row) { test::shim::load_matrices(to, row, false); }
inline void load_transposed_matrices(uint32_t (&to)[4], const uint16_t* row) {
  test::shim::load_matrices(to, row, true);
}
inline void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  test::shim::multiply_add(sum, a, b0, b1);
}

}  // namespace trireme::cuda::kernels
