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
    case op::Function::kSigmoid: {
      const double sigmoid = 1 / (1 + std::exp(-x));
      return {sigmoid, sigmoid * (1 - sigmoid)};
    }
    case op::Function::kIdentity: return {x, 1};
    case op::Function::kClampedSwish: {
      const double gate = std::min<double>(x, op.limit);
      const double sigmoid = 1 / (1 + std::exp(-1.702 * gate));
      return {gate * sigmoid, x > op.limit ? 0 : sigmoid * (1 + 1.702 * gate * (1 - sigmoid))};
    }
  }
  return {};
}

// What the function's value is multiplied by, and the slope of that. The op's `up` is apart.
std::pair<double, double> evaluate_up(const op::Activation& op, int64_t t, int64_t c) {
  const double up = op.up ? get(op.up, t, c) : 1;
  if (op.function != op::Function::kClampedSwish) return {up, 1};
  return {1 + std::clamp<double>(up, -op.limit, op.limit), std::fabs(up) > op.limit ? 0 : 1};
}

int64_t rows_in_use(const op::RowWeights& weights, int64_t rows) {
  return weights.count ? index_at(weights.count, 0) : rows;
}
int64_t slot_of(const op::RowWeights& weights, int64_t row) {
  return weights.slots ? index_at(weights.slots, row) : row;
}
double weight_of(const op::RowWeights& weights, int64_t row) {
  return weights.values ? get(weights.values, 0, slot_of(weights, row)) : 1;
}

}  // namespace

void run(const op::Activation& op) { run(op::WeightedActivation{op}); }
void run(const op::ActivationBackward& op) { run(op::WeightedActivationBackward{op}); }

void run(const op::WeightedActivation& op) {
  const op::Activation a = op.activation.apart();
  for_each_element(a.out.first_rows(rows_in_use(op.weights, a.out.rows)), [&](int64_t t, int64_t c) {
    set(a.out, t, c, weight_of(op.weights, t) * evaluate(a, get(a.in, t, c)).first * evaluate_up(a, t, c).first);
  });
}

void run(const op::WeightedActivationBackward& op) {
  const op::ActivationBackward a = op.activation.apart();
  const op::Activation forward = a.forward();
  for (int64_t t = 0; t < rows_in_use(op.weights, a.in.rows); ++t) {
    const double weight = weight_of(op.weights, t);
    double d_weight = 0;
    for (int64_t c = 0; c < a.in.cols; ++c) {
      const auto [value, slope] = evaluate(forward, get(a.in, t, c));
      const auto [up, up_slope] = evaluate_up(forward, t, c);
      const double d_out = get(a.d_out, t, c);
      d_weight += d_out * value * up;
      set(a.d_in, t, c, weight * d_out * up * slope);
      if (a.up) set(a.d_up, t, c, weight * d_out * value * up_slope);
    }
    if (op.d_weights) set(op.d_weights, 0, slot_of(op.weights, t), d_weight);
  }
}

}  // namespace trireme::reference
