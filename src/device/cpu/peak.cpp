#include "device/cpu/peak.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <string_view>

#include "base/clock.h"
#include "base/threads.h"
#include "device/cpu/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/peak.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// Enough independent sums to fill two units of any latency in use, and few enough for AVX2's registers. Returns FLOPs.
double spin_fp32(int64_t rounds, float seed) {
  constexpr int kSums = 12;
  const Vector factor = splat(seed);
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = splat(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) {
    const volatile float kept = sum_of(sum);
    static_cast<void>(kept);
  }
  return 2.0 * kSums * static_cast<double>(hn::Lanes(hn::ScalableTag<float>()) * rounds);
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(spin_fp32);

namespace {

using Spin = double (*)(int64_t rounds);

#ifdef __x86_64__
__attribute__((target("avx512f,avx512bf16"))) double spin_avx512_bf16(int64_t rounds) {
  constexpr int kSums = 16;
  const auto pairs = reinterpret_cast<__m512bh>(_mm512_set1_epi16(0x3c00));
  __m512 sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = _mm512_set1_ps(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 16
    for (__m512& sum : sums) sum = _mm512_dpbf16_ps(sum, pairs, pairs);
  }
#pragma GCC unroll 16
  for (const __m512& sum : sums) {
    const volatile float kept = _mm512_cvtss_f32(sum);
    static_cast<void>(kept);
  }
  return 64.0 * kSums * static_cast<double>(rounds);
}
#endif

Spin spin_for(DType dtype) {
  const char* units = dtype == DType::kBF16 ? bf16_matrix_units() : nullptr;
  if (units == nullptr) return [](int64_t rounds) { return HWY_DYNAMIC_DISPATCH(spin_fp32)(rounds, 0.5F); };
#ifdef __x86_64__
  if (std::string_view(units) == "AVX-512 BF16") return spin_avx512_bf16;
#endif
  return nullptr;
}

}  // namespace

// The best of many short tries, since whatever else runs can only lower it.
double measure_arithmetic_limit(DType dtype) {
  constexpr int kTries = 100;
  constexpr int64_t kRounds = 1'000'000;
  const Spin spin = spin_for(dtype);
  double best = 0;
  for (int attempt = 0; spin != nullptr && attempt < kTries; ++attempt) {
    std::atomic<double> flops = 0;
    const auto start = std::chrono::steady_clock::now();
    on_each_thread([&](int /*thread*/, int /*threads*/) { flops += spin(kRounds); });
    best = std::max(best, flops / seconds_since(start));
  }
  return best;
}

}  // namespace trireme::cpu
#endif
