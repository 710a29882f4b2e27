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
  } else if constexpr (kFunction == Function::kSoftCap) {
    const float tanh = tanhf(x / limit);
    return {limit * tanh, slope_of_tanh(tanh)};
  } else {
    return {fabsf(x) > limit ? copysignf(limit, x) : x, fabsf(x) < limit ? 1.0F : 0};
  }
}

// The function's argument, and what its value is multiplied by.
template <class Form>
TRIREME_DEVICE TwoPacks load_inputs(const Form& in, int64_t width, Spot at) {
  const bool gated = in.cols != width;
  TwoPacks packs = load_both(in, at, in, {at.row, at.col + width, gated ? at.count : 0});
  TRIREME_EACH(i, kPack) packs.second[i] = gated ? packs.second[i] : 1;
  return packs;
}

template <Function kFunction, class Form>
struct Activate {
  op::Activation op;
  float limit;

  TRIREME_DEVICE void operator()(Spot at) const {
    auto [x, up] = load_inputs(as<Form>(op.in), op.out.cols, at);
    TRIREME_EACH(i, kPack) x[i] = evaluate<kFunction>(x[i], limit).value * up[i];
    store(as<Form>(op.out), at, x);
  }
};

template <Function kFunction, class Form>
struct ActivateBackward {
  op::ActivationBackward op;
  float limit;

  TRIREME_DEVICE void operator()(Spot at) const {
    const int64_t width = op.d_out.cols;
    const Bits bits = fetch(as<Form>(op.d_out), at);
    const auto [x, up] = load_inputs(as<Form>(op.in), width, at);
    const Pack gradient = unpack(as<Form>(op.d_out), bits);
    Pack d_x;
    Pack d_up;
    TRIREME_EACH(i, kPack) {
      const Point point = evaluate<kFunction>(x[i], limit);
      d_x[i] = gradient[i] * up[i] * point.slope;
      d_up[i] = gradient[i] * point.value;
    }
    store(as<Form>(op.d_in), at, d_x);
    if (op.in.cols != width) store(as<Form>(op.d_in), at.shifted(width), d_up);
  }
};

template <template <Function, class> class Body, class Op>
void run(const Op& op, const op::Activation& forward, Alike tensors, const Queue& queue) {
  const auto with = [&](const auto& body) { for_each_pack(forward.out.rows, forward.out.cols, queue, body); };
  const float limit = op.function == Function::kClamp ? forward.rounded_limit() : op.limit;
  with_signature<Signature<BF16>>({tensors}, [&]<class Form>(Signature<Form>) {
    switch (op.function) {
      case Function::kSilu: return with(Body<Function::kSilu, Form>{op, limit});
      case Function::kGelu: return with(Body<Function::kGelu, Form>{op, limit});
      case Function::kGeluTanh: return with(Body<Function::kGeluTanh, Form>{op, limit});
      case Function::kRelu: return with(Body<Function::kRelu, Form>{op, limit});
      case Function::kClamp: return with(Body<Function::kClamp, Form>{op, limit});
      case Function::kSoftCap: return with(Body<Function::kSoftCap, Form>{op, limit});
    }
  });
}

}  // namespace

void launch(const op::Activation& op, const Queue& queue) { run<Activate>(op, op, {op.out, op.in}, queue); }

void launch(const op::ActivationBackward& op, const Queue& queue) {
  run<ActivateBackward>(op, op.forward(), {op.d_in, op.d_out, op.in}, queue);
}

}  // namespace trireme::cuda::kernels
