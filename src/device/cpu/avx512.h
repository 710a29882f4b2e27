#pragma once

// What the kernels for AVX-512 BF16 share. Highway 1.0 has none of its instructions. Only for x86_64.

#include <immintrin.h>

#include <algorithm>
#include <cstdint>

#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 reports its own _mm512_undefined_*
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#define TRIREME_AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512bf16,bmi2")))
#define TRIREME_AVX512_INLINE TRIREME_AVX512 inline __attribute__((always_inline))

namespace trireme::cpu::avx512 {

inline constexpr int64_t kLanes = 16;

TRIREME_AVX512_INLINE __mmask32 first_of_32(int64_t count) { return _bzhi_u32(~0U, std::clamp<int64_t>(count, 0, 32)); }
TRIREME_AVX512_INLINE __mmask16 first_of_16(int64_t count) { return static_cast<__mmask16>(first_of_32(count)); }

TRIREME_AVX512_INLINE void transpose_square(__m512i (&rows)[kLanes]) {
  __m512i other[kLanes];
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; i += 2) {
    other[i] = _mm512_unpacklo_epi32(rows[i], rows[i + 1]);
    other[i + 1] = _mm512_unpackhi_epi32(rows[i], rows[i + 1]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; i += 2) {
    const int from = i / 4 * 4 + i % 4 / 2;
    rows[i] = _mm512_unpacklo_epi64(other[from], other[from + 2]);
    rows[i + 1] = _mm512_unpackhi_epi64(other[from], other[from + 2]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLanes / 2; ++i) {
    const int at = i / 4 * 8 + i % 4;
    other[at] = _mm512_shuffle_i32x4(rows[at], rows[at + 4], 0x88);
    other[at + 4] = _mm512_shuffle_i32x4(rows[at], rows[at + 4], 0xdd);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLanes / 2; ++i) {
    rows[i] = _mm512_shuffle_i32x4(other[i], other[i + 8], 0x88);
    rows[i + 8] = _mm512_shuffle_i32x4(other[i], other[i + 8], 0xdd);
  }
}

// For _mm512_permutex2var_epi16: word i becomes value `first` + i of one vector, and value `second` + i of the two.
TRIREME_AVX512_INLINE __m512i pairing(int first, int second) {
  const __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  return _mm512_add_epi32(_mm512_or_si512(lanes, _mm512_slli_epi32(lanes, 16)),
                          _mm512_set1_epi32(second << 16 | first));
}

}  // namespace trireme::cpu::avx512
