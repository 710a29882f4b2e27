#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

// The function's value and slope.
std::pair<double, double> evaluate(const op::Activation& op, double x) {
  const double root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (op.function) {
    case op::Function::kSilu: {
      const double sigmoid = 1 / (1 + std::exp(-x));
      return {x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))};
    }
    case op::Function::kGelu: {
      const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
      return {x * below, below + x * std::exp(-x * x / 2) * root_of_2_over_pi / 2};
    }
    case op::Function::kGeluTanh: {
      const double tanh = std::tanh(root_of_2_over_pi * (x + 0.044715 * x * x * x));
      const double d_tanh = (1 - tanh * tanh) * root_of_2_over_pi * (1 + 3 * 0.044715 * x * x);
      return {x * (1 + tanh) / 2, (1 + tanh + x * d_tanh) / 2};
    }
    case op::Function::kRelu: return {std::max(x, 0.0), x > 0 ? 1 : 0};
    case op::Function::kClamp: {
      const double limit = op.rounded_limit();
      return {std::clamp(x, -limit, limit), std::fabs(x) < limit ? 1 : 0};
    }
    case op::Function::kSoftCap: {
      const double tanh = std::tanh(x / op.limit);
      return {op.limit * tanh, 1 - tanh * tanh};
    }
  }
  return {};
}

}  // namespace

void run(const op::Activation& op) {
  for_each_element(op.out, [&](int64_t t, int64_t c) {
    set(op.out, t, c, evaluate(op, get(op.in, t, c)).first * (op.gated() ? get(op.in, t, op.out.cols + c) : 1));
  });
}

void run(const op::ActivationBackward& op) {
  const op::Activation forward = op.forward();
  for_each_element(op.d_out, [&](int64_t t, int64_t c) {
    const auto [value, slope] = evaluate(forward, get(op.in, t, c));
    const double up = forward.gated() ? get(op.in, t, op.d_out.cols + c) : 1;
    const double d_out = get(op.d_out, t, c);
    set(op.d_in, t, c, d_out * up * slope);
    if (forward.gated()) set(op.d_in, t, op.d_out.cols + c, d_out * value);
  });
}

}  // namespace trireme::reference
