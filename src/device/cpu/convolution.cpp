// The causal depthwise convolution. Threads take strips of columns, whose taps they first lay out as rows.

#include <algorithm>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/convolution.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

inline constexpr int64_t kStrip = 1024;
inline constexpr int64_t kTaps = op::CausalConv::kMostTaps;

void convolve_strip(const op::CausalConv& op, int64_t first, int64_t count) {
  const int64_t taps = op.weight.cols;
  HWY_ALIGN float room[kTaps * kStrip];
  const Tensor by_lag = host_tensor(room, DType::kF32, kTaps, kStrip);
  const Row weights(op.weight, first);
  for (int64_t i = 0; i < count * taps; ++i) by_lag.row<float>(taps - 1 - i % taps)[i / taps] = weights.get(i);

  const int32_t* positions = op.positions.row<int32_t>(0);
  for (int64_t t = 0; t < op.out.rows; ++t) {
    int64_t lags = 1;
    while (lags < taps && (op.backward ? t + lags < op.out.rows && positions[t + lags] >= lags : positions[t] >= lags))
      ++lags;
    const auto source = [&](int64_t lag) {
      const int64_t row = lag >= lags ? t : (op.backward ? t + lag : t - lag);
      return row < 0 ? Row(op.history, taps - 1 + row, first) : Row(op.in, row, first);
    };
    const Row sources[kTaps] = {source(0), source(1), source(2), source(3)};
    const Row out(op.out, t, first);
    for_chunks(0, count, [&](Chunk c) TRIREME_VECTOR {
      Vector sum = splat(0);
      for (int64_t lag = 0; lag < lags; ++lag) sum = hn::MulAdd(Row(by_lag, lag).load(c), sources[lag].load(c), sum);
      out.store(c, sum);
    });
  }
}

void differentiate_strip(const op::CausalConvGradient& op, int64_t first, int64_t count) {
  const int64_t taps = op.d_weight.cols;
  HWY_ALIGN float room[kTaps * kStrip] = {};
  const Tensor by_lag = host_tensor(room, DType::kF32, kTaps, kStrip);
  for (int64_t t = 0; t < op.in.rows; ++t) {
    const Row d_out(op.d_out, t, first);
    for (int64_t lag = 0; lag < std::min<int64_t>(taps, op.positions.row<int32_t>(0)[t] + 1); ++lag) {
      const Row in(op.in, t - lag, first);
      const Row sums(by_lag, lag);
      for_chunks(0, count,
                 [&](Chunk c) TRIREME_VECTOR { sums.store(c, hn::MulAdd(d_out.load(c), in.load(c), sums.load(c))); });
    }
  }
  const Row d_weights(op.d_weight, first);
  for (int64_t i = 0; i < count * taps; ++i)
    d_weights.set(i, d_weights.get(i) + by_lag.row<float>(taps - 1 - i % taps)[i / taps]);
}

void convolve(const op::CausalConv& op, int64_t first, int64_t last) {
  for (; first < last; first += kStrip) convolve_strip(op, first, std::min(kStrip, last - first));
}

void differentiate_taps(const op::CausalConvGradient& op, int64_t first, int64_t last) {
  for (; first < last; first += kStrip) differentiate_strip(op, first, std::min(kStrip, last - first));
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(convolve);
HWY_EXPORT(differentiate_taps);

void run(const op::CausalConv& op) {
  parallel_for(op.in.cols, 64, [&](int64_t first, int64_t last) { HWY_DYNAMIC_DISPATCH(convolve)(op, first, last); });
}

void run(const op::CausalConvGradient& op) {
  parallel_for(op.in.cols, 64, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(differentiate_taps)(op, first, last);
  });
}

}  // namespace trireme::cpu
#endif
