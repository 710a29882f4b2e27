// Gradient accumulation, the gradient norm and the weight update, each one pass over memory.

#include <algorithm>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

void accumulate_run(const op::Accumulate& op, const Segment& segment, int64_t first, int64_t logical_index,
                    int64_t count) {
  const DitheredRow sum(op.sum, segment.dither.key_of(0), logical_index - first);
  const Row in(op.in, 0);
  for_chunks(first, first + count,
             [&](Chunk c) TRIREME_VECTOR { sum.store_dithered(c, hn::Add(sum.load(c), in.load(c))); });
}

double sum_squares(const Tensor& in, int64_t first, int64_t last) {
  constexpr int64_t kRun = 1024;  // summed in fp32, and the runs in fp64
  const Row values(in, 0);
  double total = 0;
  for (int64_t start = first; start < last; start += kRun) {
    Vector run = splat(0);
    for_chunks(start, std::min(last, start + kRun), [&](Chunk c) TRIREME_VECTOR {
      const Vector value = values.load(c);
      run = hn::MulAdd(value, value, run);
    });
    total += sum_of(run);
  }
  return total;
}

HWY_INLINE Vector constant(double value) { return splat(static_cast<float>(value)); }

void adamw_run(const op::AdamW& op, const Segment& segment, int64_t first, int64_t logical_index, int64_t count) {
  const Vector gradient_scale = constant(op.gradient_scale);
  const Vector mean_rate = constant(1 - op.beta1);
  const Vector beta2 = constant(op.beta2);
  const Vector variance_rate = constant(1 - op.beta2);
  const Vector step_size = constant(op.learning_rate / (1 - std::pow(op.beta1, op.step)));
  const Vector unbias = constant(1 / std::sqrt(1 - std::pow(op.beta2, op.step)));
  const Vector epsilon = constant(op.epsilon);
  const Vector kept = constant(1 - (segment.decays ? op.learning_rate * op.weight_decay : 0));

  const DitheredRow masters(op.master, segment.dither.key_of(0), logical_index - first);
  const DitheredRow means(op.mean, segment.dither.key_of(1), logical_index - first);
  const DitheredRow variances(op.variance, segment.dither.key_of(2), logical_index - first);
  const Row gradients(op.gradient, 0);
  const Row rounded(op.rounded, 0);
  const bool has_rounded = static_cast<bool>(op.rounded);
  for_chunks(first, first + count, [&](Chunk c) TRIREME_VECTOR {
    const Vector gradient = hn::Mul(gradients.load(c), gradient_scale);
    const Vector old_mean = means.load(c);
    const Vector mean = hn::MulAdd(hn::Sub(gradient, old_mean), mean_rate, old_mean);
    const Vector variance = hn::MulAdd(hn::Mul(gradient, variance_rate), gradient, hn::Mul(variances.load(c), beta2));
    const Vector direction = hn::Div(mean, hn::MulAdd(hn::Sqrt(variance), unbias, epsilon));
    const Vector master = hn::NegMulAdd(step_size, direction, hn::Mul(masters.load(c), kept));
    means.store_dithered(c, mean);
    variances.store_dithered(c, variance);
    const Vector stored = masters.store_dithered(c, master);
    if (has_rounded) rounded.store(c, stored);
  });
}

void lion_run(const op::Lion& op, const Segment& segment, int64_t first, int64_t logical_index, int64_t count) {
  const Vector gradient_scale = constant(op.gradient_scale);
  const Vector blend_rate = constant(1 - op.beta1);
  const Vector mean_rate = constant(1 - op.beta2);
  const Vector step_size = constant(op.learning_rate);
  const Vector kept = constant(1 - (segment.decays ? op.learning_rate * op.weight_decay : 0));

  const DitheredRow masters(op.master, segment.dither.key_of(0), logical_index - first);
  const DitheredRow means(op.mean, segment.dither.key_of(1), logical_index - first);
  const Row gradients(op.gradient, 0);
  const Row rounded(op.rounded, 0);
  const bool has_rounded = static_cast<bool>(op.rounded);
  for_chunks(first, first + count, [&](Chunk c) TRIREME_VECTOR {
    const Vector mean = means.load(c);
    const Vector news = hn::MulSub(gradients.load(c), gradient_scale, mean);
    const Vector blend = hn::MulAdd(news, blend_rate, mean);
    // 0 and NaN stay what they are.
    const Vector step = hn::IfThenElse(hn::Gt(hn::Abs(blend), splat(0)), hn::CopySign(step_size, blend), blend);
    means.store_dithered(c, hn::MulAdd(news, mean_rate, mean));
    const Vector stored = masters.store_dithered(c, hn::MulSub(masters.load(c), kept, step));
    if (has_rounded) rounded.store(c, stored);
  });
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(sum_squares);
HWY_EXPORT(accumulate_run);
HWY_EXPORT(adamw_run);
HWY_EXPORT(lion_run);

namespace {

constexpr int64_t kGrain = 4096;

// Each thread calls body(segment, column, logical index, count) for the unbroken runs of its share of each segment.
template <class Body>
void for_each_run(const Segments& segments, const Body& body) {
  on_each_thread([&](int thread, int threads) {
    for (const Segment& segment : segments) {
      const auto [first, last] = share_of(segment.size, kGrain, thread, threads);
      segment.dither.window.for_each_run(first, last, [&](int64_t offset, int64_t logical_index, int64_t count) {
        body(segment, segment.offset + offset, logical_index, count);
      });
    }
  });
}

}  // namespace

void run(const op::SumSquares& op, Workspace workspace) {
  const int64_t parts = thread_count();
  auto* partials = workspace.take(DType::kF64, op.segments.size(), parts).row<double>(0);
  parallel_for(parts, 1, [&](int64_t first_part, int64_t last_part) {
    for (int64_t part = first_part; part < last_part; ++part) {
      for (int i = 0; i < op.segments.size(); ++i) {
        const int64_t offset = op.segments[i].offset;
        const auto [first, last] = share_of(op.segments[i].size, kGrain, part, parts);
        partials[i * parts + part] = HWY_DYNAMIC_DISPATCH(sum_squares)(op.in, offset + first, offset + last);
      }
    }
  });
  for (int64_t i = 0; i < op.segments.size() * parts; ++i) *op.total.row<double>(0) += partials[i];
}

void run(const op::Accumulate& op) {
  for_each_run(op.segments, [&](const auto&... run) { HWY_DYNAMIC_DISPATCH(accumulate_run)(op, run...); });
}

void run(const op::AdamW& op) {
  for_each_run(op.segments, [&](const auto&... run) { HWY_DYNAMIC_DISPATCH(adamw_run)(op, run...); });
}

void run(const op::Lion& op) {
  for_each_run(op.segments, [&](const auto&... run) { HWY_DYNAMIC_DISPATCH(lion_run)(op, run...); });
}

}  // namespace trireme::cpu
#endif
