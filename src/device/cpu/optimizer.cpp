// The gradient norm and the weight update, each one pass over memory.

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

void adamw_range(const op::AdamW& op, int64_t first, int64_t last) {
  const auto constant = [](double value) TRIREME_VECTOR { return splat(static_cast<float>(value)); };
  const Vector gradient_scale = constant(op.gradient_scale);
  const Vector mean_rate = constant(1 - op.beta1);
  const Vector beta2 = constant(op.beta2);
  const Vector variance_rate = constant(1 - op.beta2);
  const Vector step_size = constant(op.learning_rate / (1 - std::pow(op.beta1, op.step)));
  const Vector unbias = constant(1 / std::sqrt(1 - std::pow(op.beta2, op.step)));
  const Vector epsilon = constant(op.epsilon);
  const Vector kept = constant(1 - op.learning_rate * op.weight_decay);

  const Row masters(op.master, 0);
  const Row means(op.mean, 0);
  const Row variances(op.variance, 0);
  const Row gradients(op.gradient, 0);
  const Row rounded(op.rounded, 0);
  const bool has_rounded = static_cast<bool>(op.rounded);
  for_chunks(first, last, [&](Chunk c) TRIREME_VECTOR {
    const Vector gradient = hn::Mul(gradients.load(c), gradient_scale);
    const Vector old_mean = means.load(c);
    const Vector mean = hn::MulAdd(hn::Sub(gradient, old_mean), mean_rate, old_mean);
    const Vector variance = hn::MulAdd(hn::Mul(gradient, variance_rate), gradient, hn::Mul(variances.load(c), beta2));
    const Vector direction = hn::Div(mean, hn::MulAdd(hn::Sqrt(variance), unbias, epsilon));
    const Vector master = hn::NegMulAdd(step_size, direction, hn::Mul(masters.load(c), kept));
    means.store(c, mean);
    variances.store(c, variance);
    masters.store(c, master);
    if (has_rounded) rounded.store(c, master);
  });
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(sum_squares);
HWY_EXPORT(adamw_range);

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

void run(const op::AdamW& op) {
  parallel_for(op.master.cols, kGrain, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(adamw_range)(op, first, last);
  });
}

}  // namespace trireme::cpu
#endif
