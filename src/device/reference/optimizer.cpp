#include <bit>
#include <cmath>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

void set_dithered(const Tensor& t, int64_t col, double value, const Dither& dither, uint32_t tensor) {
  if (t.dtype != DType::kBF16 || std::isnan(value)) return set(t, 0, col, value);
  dither.window.for_each_run(col, col + 1, [&](int64_t /*offset*/, int64_t logical_index, int64_t /*count*/) {
    const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(value)) + dither.bits(tensor, logical_index);
    t.row<BFloat16>(0)[col].bits = static_cast<uint16_t>(bits >> 16);
  });
}

}  // namespace

void run(const op::Accumulate& op) {
  for (int64_t c = 0; c < op.sum.cols; ++c) set_dithered(op.sum, c, get(op.sum, 0, c) + get(op.in, 0, c), op.dither, 0);
}

void run(const op::SumSquares& op) {
  add(op.total, 0, 0, sum_over(0, op.in.cols, [&](int64_t c) { return get(op.in, 0, c) * get(op.in, 0, c); }));
}

void run(const op::AdamW& op) {
  for (int64_t c = 0; c < op.master.cols; ++c) {
    const double gradient = get(op.gradient, 0, c) * op.gradient_scale;
    const double mean = op.beta1 * get(op.mean, 0, c) + (1 - op.beta1) * gradient;
    const double variance = op.beta2 * get(op.variance, 0, c) + (1 - op.beta2) * gradient * gradient;
    const double direction = mean / (1 - std::pow(op.beta1, op.step)) /
                             (std::sqrt(variance / (1 - std::pow(op.beta2, op.step))) + op.epsilon);
    const double master =
        get(op.master, 0, c) * (1 - op.learning_rate * op.weight_decay) - op.learning_rate * direction;
    set_dithered(op.master, c, master, op.dither, 0);
    set_dithered(op.mean, c, mean, op.dither, 1);
    set_dithered(op.variance, c, variance, op.dither, 2);
    if (op.rounded) set(op.rounded, 0, c, get(op.master, 0, c));
  }
}

void run(const op::Lion& op) {
  for (int64_t c = 0; c < op.master.cols; ++c) {
    const double gradient = get(op.gradient, 0, c) * op.gradient_scale;
    const double mean = get(op.mean, 0, c);
    const double blend = op.beta1 * mean + (1 - op.beta1) * gradient;
    const double sign = blend == 0 ? 0 : blend / std::fabs(blend);
    const double master = get(op.master, 0, c) * (1 - op.learning_rate * op.weight_decay) - op.learning_rate * sign;
    set_dithered(op.master, c, master, op.dither, 0);
    set_dithered(op.mean, c, op.beta2 * mean + (1 - op.beta2) * gradient, op.dither, 1);
    if (op.rounded) set(op.rounded, 0, c, get(op.master, 0, c));
  }
}

}  // namespace trireme::reference
