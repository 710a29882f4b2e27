// Activation functions: plain, gated, and with a weight for each row.

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

// A function's value and slope. After inlining, the one that a kernel does not use costs nothing.
struct Point {
  Vector value;
  Vector slope;
};

// It loses a NaN.
HWY_INLINE Vector sigmoid_of(Vector u) {
  return hn::Div(splat(1), hn::Add(splat(1), exp_of(hn::Min(hn::Neg(u), splat(60)))));
}

// x * sigmoid(u), where `x_du` is x times the slope of u.
HWY_INLINE Point times_sigmoid(Vector x, Vector u, Vector x_du) {
  const Vector sigmoid = sigmoid_of(u);
  return {hn::Mul(x, sigmoid), hn::Mul(sigmoid, hn::MulAdd(x_du, hn::Sub(splat(1), sigmoid), splat(1)))};
}

// (1 + tanh y) / 2 is sigmoid(2y).
HWY_INLINE Point gelu_tanh_of(Vector x) {
  constexpr float kLinear = 1.5957691216F;
  constexpr float kCubic = kLinear * 0.044715F;
  const Vector square = hn::Mul(x, x);
  return times_sigmoid(x, hn::Mul(x, hn::MulAdd(square, splat(kCubic), splat(kLinear))),
                       hn::Mul(x, hn::MulAdd(square, splat(3 * kCubic), splat(kLinear))));
}

// The normal distribution's tail is its bell times a polynomial in 1 / (1 + 0.33 |x|), fitted to within 7e-8.
HWY_INLINE Point gelu_of(Vector x) {
  const Vector bell = exp_of(hn::Mul(hn::Mul(x, x), splat(-0.5F)));
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.33F), splat(1)));
  Vector series = hn::MulAdd(t, splat(-0.110678718F), splat(0.379301658F));
  series = hn::MulAdd(t, series, splat(-0.096261517F));
  series = hn::MulAdd(t, series, splat(0.206242347F));
  series = hn::MulAdd(t, series, splat(0.121396250F));
  const Vector tail = hn::Mul(hn::Mul(t, series), bell);
  const Vector below = hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
  return {hn::Mul(x, below), hn::MulAdd(hn::Mul(x, splat(0.398942280F)), bell, below)};
}

// Unlike Min and Max, comparisons keep a NaN.
HWY_INLINE Point clamp_of(Vector x, Vector low, Vector high) {
  const auto under = hn::Le(x, low);
  const auto over = hn::Ge(x, high);
  return {hn::IfThenElse(under, low, hn::IfThenElse(over, high, x)), hn::IfThenZeroElse(hn::Or(under, over), splat(1))};
}

// Calls body(function), so that each function gets loops of its own.
template <class Body>
HWY_INLINE void with_function(const op::Activation& op, const Body& body) {
  switch (op.function) {
    case op::Function::kSilu: return body([](Vector x) TRIREME_VECTOR { return times_sigmoid(x, x, x); });
    case op::Function::kGelu: return body([](Vector x) TRIREME_VECTOR { return gelu_of(x); });
    case op::Function::kGeluTanh: return body([](Vector x) TRIREME_VECTOR { return gelu_tanh_of(x); });
    case op::Function::kRelu:
    case op::Function::kClamp: {
      const bool relu = op.function == op::Function::kRelu;
      const float low = relu ? 0 : -op.rounded_limit();
      const float high = relu ? kInfinity : op.rounded_limit();
      return body([=](Vector x) TRIREME_VECTOR { return clamp_of(x, splat(low), splat(high)); });
    }
    case op::Function::kSoftCap:
      return body([cap = op.limit](Vector x) TRIREME_VECTOR {
        const Vector tanh = tanh_of(hn::Mul(x, splat(1 / cap)));
        return Point{hn::Mul(tanh, splat(cap)), slope_of_tanh(tanh)};
      });
    case op::Function::kSigmoid:
      return body([](Vector x) TRIREME_VECTOR {
        const Vector sigmoid = hn::IfThenElse(hn::IsNaN(x), x, sigmoid_of(x));
        return Point{sigmoid, hn::NegMulAdd(sigmoid, sigmoid, sigmoid)};
      });
    case op::Function::kIdentity: return body([](Vector x) TRIREME_VECTOR { return Point{x, splat(1)}; });
    case op::Function::kClampedSwish:
      return body([limit = op.limit](Vector x) TRIREME_VECTOR {
        const auto over = hn::Gt(x, splat(limit));
        const Vector gate = hn::IfThenElse(over, splat(limit), x);
        const Vector steeper = hn::Mul(gate, splat(1.702F));
        const Point point = times_sigmoid(gate, steeper, steeper);
        return Point{point.value, hn::IfThenZeroElse(over, point.slope)};
      });
  }
}

// One row's factors of the function's values, for an op whose `up` is apart.
class UpRow {
 public:
  HWY_INLINE UpRow(const op::Activation& op, int64_t t)
      : row_(op.up, t), is_given_(op.up), limit_(op.function == op::Function::kClampedSwish ? op.limit : 0) {}

  HWY_INLINE Point at(Chunk c) const {
    const Vector up = is_given_ ? row_.load(c) : splat(1);
    if (limit_ == 0) return {up, splat(1)};
    const auto outside = hn::Gt(hn::Abs(up), splat(limit_));
    return {hn::Add(hn::IfThenElse(outside, hn::CopySign(splat(limit_), up), up), splat(1)),
            hn::IfThenZeroElse(outside, splat(1))};
  }

 private:
  Row row_;
  bool is_given_;
  float limit_;
};

// Calls body(chunk, point) along a row. A function is one long chain of dependent steps, so several vectors start
// theirs before any is used.
template <class Function, class Body>
HWY_INLINE void for_points(const Row& in, int64_t cols, const Function& function, const Body& body) {
  constexpr int kAtOnce = 4;
  int64_t first = 0;
  for (; first + kAtOnce * lanes() <= cols; first += kAtOnce * lanes()) {
    const auto chunk = [&](int i) TRIREME_VECTOR { return Chunk{first + i * lanes(), lanes(), true}; };
    Vector x[kAtOnce];
    Point points[kAtOnce];
    _Pragma("GCC unroll 4") for (int i = 0; i < kAtOnce; ++i) x[i] = in.load(chunk(i));
    _Pragma("GCC unroll 4") for (int i = 0; i < kAtOnce; ++i) points[i] = function(x[i]);
    _Pragma("GCC unroll 4") for (int i = 0; i < kAtOnce; ++i) body(chunk(i), points[i]);
  }
  for_chunks(first, cols, [&](Chunk c) TRIREME_VECTOR { body(c, function(in.load(c))); });
}

HWY_INLINE int64_t slot_of(const op::RowWeights& weights, int64_t t) {
  return weights.slots ? weights.slots.row<int32_t>(0)[t] : t;
}
HWY_INLINE Vector weight_of(const op::RowWeights& weights, int64_t t) {
  return splat(weights.values ? weights.values.row<float>(0)[slot_of(weights, t)] : 1);
}

void activation_rows(const op::WeightedActivation& weighted, int64_t first, int64_t last) {
  const op::Activation op = weighted.activation.apart();
  with_function(op, [&](const auto& function) TRIREME_VECTOR {
    for (int64_t t = first; t < last; ++t) {
      const Row in(op.in, t);
      const UpRow ups(op, t);
      const Row out(op.out, t);
      const Vector weight = weight_of(weighted.weights, t);
      for_points(in, op.out.cols, function, [&](Chunk c, const Point& point) TRIREME_VECTOR {
        out.store(c, hn::Mul(point.value, hn::Mul(ups.at(c).value, weight)));
      });
    }
  });
}

void activation_backward_rows(const op::WeightedActivationBackward& weighted, int64_t first, int64_t last) {
  const op::ActivationBackward op = weighted.activation.apart();
  const op::Activation forward = op.forward();
  const bool gated = forward.gated();
  with_function(forward, [&](const auto& function) TRIREME_VECTOR {
    for (int64_t t = first; t < last; ++t) {
      const Row in(op.in, t);
      const UpRow ups(forward, t);
      const Row d_in(op.d_in, t);
      const Row d_ups(op.d_up, t);
      const Row d_out(op.d_out, t);
      const Vector weight = weight_of(weighted.weights, t);
      Vector d_weight = splat(0);
      for_points(in, op.d_out.cols, function, [&](Chunk c, const Point& point) TRIREME_VECTOR {
        const Point up = ups.at(c);
        const Vector gradient = d_out.load(c);
        const Vector d_value = hn::Mul(gradient, up.value);
        d_weight = hn::MulAdd(d_value, point.value, d_weight);
        d_in.store(c, hn::Mul(hn::Mul(d_value, weight), point.slope));
        if (gated) d_ups.store(c, hn::Mul(hn::Mul(gradient, point.value), hn::Mul(weight, up.slope)));
      });
      if (weighted.d_weights) weighted.d_weights.row<float>(0)[slot_of(weighted.weights, t)] = sum_of(d_weight);
    }
  });
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(activation_rows);
HWY_EXPORT(activation_backward_rows);

namespace {

int64_t rows_in_use(const op::RowWeights& weights, int64_t rows) {
  return weights.count ? *weights.count.row<int32_t>(0) : rows;
}

}  // namespace

void run(const op::Activation& op) { run(op::WeightedActivation{op}); }
void run(const op::ActivationBackward& op) { run(op::WeightedActivationBackward{op}); }

void run(const op::WeightedActivation& op) {
  parallel_for(rows_in_use(op.weights, op.activation.in.rows), 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(activation_rows)(op, first, last);
  });
}

void run(const op::WeightedActivationBackward& op) {
  parallel_for(rows_in_use(op.weights, op.activation.in.rows), 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(activation_backward_rows)(op, first, last);
  });
}

}  // namespace trireme::cpu
#endif
