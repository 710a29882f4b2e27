#pragma once

// All that the kernels ask of the hardware, from sm_80 on. A host compiler sees none of it: the tests supply the same
// names (tests/device/cuda_shim/shim.h), and every other line of the kernels runs there as it is.

#include <cstdint>

#include "device/cuda/kernels/kernels.h"

#ifdef __CUDACC__

#include <cuda_runtime.h>

#define TRIREME_DEVICE __device__ __forceinline__

namespace trireme::cuda::kernels {

template <class Arguments>
void start(void (*kernel)(Arguments), int64_t blocks, int threads, int shared_bytes, const Queue& queue,
           const Arguments& arguments) {
  constexpr int kSharedWithoutAsking = 48 << 10;
  if (blocks == 0) return;
  if (shared_bytes > kSharedWithoutAsking) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  }
  kernel<<<static_cast<unsigned>(blocks), threads, shared_bytes, static_cast<cudaStream_t>(queue.stream)>>>(arguments);
}

template <class T>
TRIREME_DEVICE T* shared() {
  extern __shared__ uint4 block_memory[];
  return reinterpret_cast<T*>(block_memory);
}

TRIREME_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The value of the lane whose number is this one's xor `mask`. The whole warp takes part.
template <class T>
TRIREME_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffU, value, mask);
}

// These two are good to two units in the last place, and flush subnormals to zero.
TRIREME_DEVICE float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

TRIREME_DEVICE float fast_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Within 4e-7 of the result, for an angle of up to half a turn either way.
TRIREME_DEVICE float fast_sin(float x) { return __sinf(x); }
TRIREME_DEVICE float fast_cos(float x) { return __cosf(x); }

// The upper half of the 128-bit product.
TRIREME_DEVICE uint64_t high_product(uint64_t a, uint64_t b) { return __umul64hi(a, b); }

// Rounds to nearest, ties to even. `first` comes first in memory.
TRIREME_DEVICE uint32_t two_bf16(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Adds to global memory, in no fixed order with other threads that do.
TRIREME_DEVICE void add_atomically(float* sum, float term) { atomicAdd(sum, term); }

// Starts to copy one aligned T, of 4 or 16 bytes, to shared memory. If it is not `present`, zeros arrive instead.
template <class T>
TRIREME_DEVICE void copy_async(T* to, uintptr_t from, bool present) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 16);
  const uint32_t read = present ? sizeof(T) : 0;
  if constexpr (sizeof(T) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from), "r"(read)
                 : "memory");
  }
}

// For this thread's copies. Other threads see them after a barrier.
TRIREME_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Reads four 8 x 8 matrices from shared memory. Lane 8 m + r points at row r of matrix m, and lane 4 r + c receives
// columns 2 c and 2 c + 1 of row r of each matrix, or of its transpose.
TRIREME_DEVICE void load_matrices(uint32_t (&to)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

TRIREME_DEVICE void load_transposed_matrices(uint32_t (&to)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

// sum [16, 8] += a [16, 16] b [16, 8], on bf16 that is spread over the warp as PTX lays down for mma.m16n8k16.
TRIREME_DEVICE void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace trireme::cuda::kernels

#endif
