#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

using op::Function;

struct Point {
  float value;
  float slope;
};

// x sigmoid(u), where u is a function of x.
TRIREME_DEVICE Point times_sigmoid(float x, float u, float slope_of_u) {
  const float sigmoid = fast_reciprocal(1 + fast_exp(-u));
  return {x * sigmoid, sigmoid + x * sigmoid * (1 - sigmoid) * slope_of_u};
}

template <Function kFunction>
TRIREME_DEVICE Point evaluate(float x, float limit) {
  constexpr float kRootOfHalf = 0.7071067811865476F;
  constexpr float kRootOf2OverPi = 0.7978845608028654F;
  constexpr float kCubic = 0.044715F;
  if constexpr (kFunction == Function::kSilu) {
    return times_sigmoid(x, x, 1);
  } else if constexpr (kFunction == Function::kGelu) {
    const float below = 0.5F + 0.5F * erff(x * kRootOfHalf);
    return {x * below, below + x * fast_exp(-0.5F * x * x) * (kRootOf2OverPi / 2)};
  } else if constexpr (kFunction == Function::kGeluTanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2 u).
    return times_sigmoid(x, 2 * kRootOf2OverPi * x * (1 + kCubic * x * x),
                         2 * kRootOf2OverPi * (1 + 3 * kCubic * x * x));
  } else if constexpr (kFunction == Function::kRelu) {
    return {x < 0 ? 0 : x, x > 0 ? 1.0F : 0};  // comparisons keep a NaN, which fmaxf would lose
  } else {
    return {fabsf(x) > limit ? copysignf(limit, x) : x, fabsf(x) < limit ? 1.0F : 0};
  }
}

struct Inputs {
  explicit Inputs(const op::Activation& op)
      : in(op.in), up(op.gated() ? op.in : Tensor{}), width(op.out.cols), limit(op.rounded_limit()) {}

  // The function's argument, and what its value is multiplied by.
  TRIREME_DEVICE TwoPacks load_at(Spot at) const {
    TwoPacks packs = load_both(in, at, up, at.shifted(width));
    TRIREME_EACH(i, kPack) packs.second[i] = given(up) ? packs.second[i] : 1;
    return packs;
  }

  Tensor in;
  Tensor up;  // `in` again, or absent if there is no gate
  int64_t width;
  float limit;
};

template <Function kFunction>
struct Activate {
  Tensor out;
  Inputs inputs;

  TRIREME_DEVICE void operator()(Spot at) const {
    auto [x, up] = inputs.load_at(at);
    TRIREME_EACH(i, kPack) x[i] = evaluate<kFunction>(x[i], inputs.limit).value * up[i];
    store(out, at, x);
  }
};

template <Function kFunction>
struct ActivateBackward {
  Tensor d_in;
  Tensor d_out;
  Inputs inputs;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits bits = fetch(d_out, at);
    const auto [x, up] = inputs.load_at(at);
    const Pack gradient = unpack(d_out, bits);
    Pack d_x;
    Pack d_up;
    TRIREME_EACH(i, kPack) {
      const Point point = evaluate<kFunction>(x[i], inputs.limit);
      d_x[i] = gradient[i] * up[i] * point.slope;
      d_up[i] = gradient[i] * point.value;
    }
    store(d_in, at, d_x);
    if (given(inputs.up)) store(d_in, at.shifted(inputs.width), d_up);
  }
};

template <template <Function> class Body, class... Members>
void run(const op::Activation& op, const Queue& queue, const Members&... members) {
  const auto with = [&](const auto& body) { for_each_pack(op.out.rows, op.out.cols, queue, body); };
  const Inputs inputs(op);
  switch (op.function) {
    case Function::kSilu: return with(Body<Function::kSilu>{members..., inputs});
    case Function::kGelu: return with(Body<Function::kGelu>{members..., inputs});
    case Function::kGeluTanh: return with(Body<Function::kGeluTanh>{members..., inputs});
    case Function::kRelu: return with(Body<Function::kRelu>{members..., inputs});
    case Function::kClamp: return with(Body<Function::kClamp>{members..., inputs});
  }
}

}  // namespace

void launch(const op::Activation& op, const Queue& queue) { run<Activate>(op, queue, op.out); }

void launch(const op::ActivationBackward& op, const Queue& queue) {
  run<ActivateBackward>(op.forward(), queue, op.d_in, op.d_out);
}

}  // namespace trireme::cuda::kernels
