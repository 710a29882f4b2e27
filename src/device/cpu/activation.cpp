// The MLP's activation functions, plain or gated.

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

// x * sigmoid(u), where `x_du` is x times the slope of u. A NaN that the clamp loses comes back with x.
HWY_INLINE Point times_sigmoid(Vector x, Vector u, Vector x_du) {
  const Vector sigmoid = hn::Div(splat(1), hn::Add(splat(1), exp_of(hn::Min(hn::Neg(u), splat(60)))));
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
  }
}

void activation_rows(const op::Activation& op, int64_t first, int64_t last) {
  const int64_t width = op.out.cols;
  const bool gated = op.gated();
  with_function(op, [&](const auto& function) TRIREME_VECTOR {
    for (int64_t t = first; t < last; ++t) {
      const Row in(op.in, t);
      const Row ups(op.in, t, width);
      const Row out(op.out, t);
      for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
        const Vector value = function(in.load(c)).value;
        out.store(c, gated ? hn::Mul(value, ups.load(c)) : value);
      });
    }
  });
}

void activation_backward_rows(const op::ActivationBackward& op, int64_t first, int64_t last) {
  const int64_t width = op.d_out.cols;
  const bool gated = op.forward().gated();
  with_function(op.forward(), [&](const auto& function) TRIREME_VECTOR {
    for (int64_t t = first; t < last; ++t) {
      const Row in(op.in, t);
      const Row ups(op.in, t, width);
      const Row d_in(op.d_in, t);
      const Row d_ups(op.d_in, t, width);
      const Row d_out(op.d_out, t);
      for_chunks(0, width, [&](Chunk c) TRIREME_VECTOR {
        const Point point = function(in.load(c));
        const Vector d_value = d_out.load(c);
        d_in.store(c, hn::Mul(gated ? hn::Mul(d_value, ups.load(c)) : d_value, point.slope));
        if (gated) d_ups.store(c, hn::Mul(d_value, point.value));
      });
    }
  });
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(activation_rows);
HWY_EXPORT(activation_backward_rows);

void run(const op::Activation& op) {
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(activation_rows)(op, first, last);
  });
}

void run(const op::ActivationBackward& op) {
  parallel_for(op.d_out.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(activation_backward_rows)(op, first, last);
  });
}

}  // namespace trireme::cpu
#endif
