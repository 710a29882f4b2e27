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

// A row whose bf16 values are rounded as Dither says, where element i has the logical index i + `shift`.
class DitheredRow : public Row {
 public:
  HWY_INLINE DitheredRow(const Tensor& tensor, uint32_t key, int64_t shift)
      : Row(tensor, 0), dithered_(tensor.dtype == DType::kBF16), key_(key), shift_(shift) {}

  // Returns the value as stored.
  HWY_INLINE Vector store_dithered(Chunk chunk, Vector v) const {
    if (dithered_) {
      const Words words;
      const auto x = scramble_from(chunk.offset + shift_, key_);
      const auto cut = hn::And(hn::Add(hn::BitCast(words, v), hn::ShiftRight<16>(x)), hn::Set(words, 0xffff0000U));
      v = hn::IfThenElse(hn::IsNaN(v), v, hn::BitCast(Floats(), cut));
    }
    store(chunk, v);
    return v;
  }

 private:
  bool dithered_;
  uint32_t key_;
  int64_t shift_;
};

void accumulate_run(const op::Accumulate& op, int64_t first, int64_t logical_index, int64_t count) {
  const DitheredRow sum(op.sum, op.dither.key_of(0), logical_index - first);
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

void adamw_run(const op::AdamW& op, int64_t first, int64_t logical_index, int64_t count) {
  const Vector gradient_scale = constant(op.gradient_scale);
  const Vector mean_rate = constant(1 - op.beta1);
  const Vector beta2 = constant(op.beta2);
  const Vector variance_rate = constant(1 - op.beta2);
  const Vector step_size = constant(op.learning_rate / (1 - std::pow(op.beta1, op.step)));
  const Vector unbias = constant(1 / std::sqrt(1 - std::pow(op.beta2, op.step)));
  const Vector epsilon = constant(op.epsilon);
  const Vector kept = constant(1 - op.learning_rate * op.weight_decay);

  const DitheredRow masters(op.master, op.dither.key_of(0), logical_index - first);
  const DitheredRow means(op.mean, op.dither.key_of(1), logical_index - first);
  const DitheredRow variances(op.variance, op.dither.key_of(2), logical_index - first);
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

void lion_run(const op::Lion& op, int64_t first, int64_t logical_index, int64_t count) {
  const Vector gradient_scale = constant(op.gradient_scale);
  const Vector blend_rate = constant(1 - op.beta1);
  const Vector mean_rate = constant(1 - op.beta2);
  const Vector step_size = constant(op.learning_rate);
  const Vector kept = constant(1 - op.learning_rate * op.weight_decay);

  const DitheredRow masters(op.master, op.dither.key_of(0), logical_index - first);
  const DitheredRow means(op.mean, op.dither.key_of(1), logical_index - first);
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

constexpr int64_t kGrain = 4096;

void run(const op::SumSquares& op, Workspace workspace) {
  const int64_t parts = thread_count();
  auto* partials = workspace.take(DType::kF64, 1, parts).row<double>(0);
  parallel_for(parts, 1, [&](int64_t first_part, int64_t last_part) {
    for (int64_t part = first_part; part < last_part; ++part) {
      const auto [first, last] = share_of(op.in.cols, kGrain, part, parts);
      partials[part] = HWY_DYNAMIC_DISPATCH(sum_squares)(op.in, first, last);
    }
  });
  for (int64_t part = 0; part < parts; ++part) *op.total.row<double>(0) += partials[part];
}

void run(const op::Accumulate& op) {
  parallel_for(op.sum.cols, kGrain, [&](int64_t first, int64_t last) {
    op.dither.window.for_each_run(first, last, [&](auto... run) { HWY_DYNAMIC_DISPATCH(accumulate_run)(op, run...); });
  });
}

void run(const op::AdamW& op) {
  parallel_for(op.master.cols, kGrain, [&](int64_t first, int64_t last) {
    op.dither.window.for_each_run(first, last, [&](auto... run) { HWY_DYNAMIC_DISPATCH(adamw_run)(op, run...); });
  });
}

void run(const op::Lion& op) {
  parallel_for(op.master.cols, kGrain, [&](int64_t first, int64_t last) {
    op.dither.window.for_each_run(first, last, [&](auto... run) { HWY_DYNAMIC_DISPATCH(lion_run)(op, run...); });
  });
}

}  // namespace trireme::cpu
#endif
