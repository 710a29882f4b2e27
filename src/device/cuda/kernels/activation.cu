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
  } else if constexpr (kFunction == Function::kSigmoid) {
    const float sigmoid = fast_reciprocal(1 + fast_exp(-x));
    return {sigmoid, sigmoid * (1 - sigmoid)};
  } else if constexpr (kFunction == Function::kIdentity) {
    return {x, 1};
  } else if constexpr (kFunction == Function::kClampedSwish) {
    const float gate = x > limit ? limit : x;
    const Point point = times_sigmoid(gate, 1.702F * gate, 1.702F);
    return {point.value, x > limit ? 0 : point.slope};
  } else {
    return {fabsf(x) > limit ? copysignf(limit, x) : x, fabsf(x) < limit ? 1.0F : 0};
  }
}

// What the function's value is multiplied by.
template <Function kFunction>
TRIREME_DEVICE Point evaluate_up(float up, bool is_given, float limit) {
  if (kFunction != Function::kClampedSwish) return {is_given ? up : 1, 1};
  return fabsf(up) > limit ? Point{1 + copysignf(limit, up), 0} : Point{1 + up, 1};
}

TRIREME_DEVICE bool is_in_use(const op::RowWeights& weights, int64_t row) {
  return !given(weights.count) || row < index_at(weights.count, 0);
}
TRIREME_DEVICE int64_t slot_of(const op::RowWeights& weights, int64_t row) {
  return given(weights.slots) ? index_at(weights.slots, row) : row;
}

// The ops of these two have their `up` apart, and their limit as the function takes it.
template <Function kFunction, class Form>
struct Activate {
  op::Activation op;
  op::RowWeights weights;

  TRIREME_DEVICE void operator()(Spot at) const {
    if (!is_in_use(weights, at.row)) return;
    auto [x, up] = load_both(as<Form>(op.in), at, as<Form>(op.up), at);
    const float weight = given(weights.values) ? float_at(weights.values, 0, slot_of(weights, at.row)) : 1;
    TRIREME_EACH(i, kPack) {
      x[i] = evaluate<kFunction>(x[i], op.limit).value *
             (evaluate_up<kFunction>(up[i], given(op.up), op.limit).value * weight);
    }
    store(as<Form>(op.out), at, x);
  }
};

template <Function kFunction, class Form>
struct ActivateBackward {
  op::ActivationBackward op;
  op::RowWeights weights;
  Tensor d_weights;

  // Returns the pack's term of the gradient of `weight`.
  TRIREME_DEVICE float operator()(Spot at, float weight = 1) const {
    const Bits bits = fetch(as<Form>(op.d_out), at);
    const auto [x, ups] = load_both(as<Form>(op.in), at, as<Form>(op.up), at);
    const Pack gradient = unpack(as<Form>(op.d_out), bits);
    Pack d_x;
    Pack d_up;
    float d_weight = 0;
    TRIREME_EACH(i, kPack) {
      const Point point = evaluate<kFunction>(x[i], op.limit);
      const Point up = evaluate_up<kFunction>(ups[i], given(op.up), op.limit);
      d_x[i] = gradient[i] * up.value * weight * point.slope;
      d_up[i] = gradient[i] * point.value * weight * up.slope;
      d_weight += gradient[i] * up.value * point.value;
    }
    store(as<Form>(op.d_in), at, d_x);
    store(as<Form>(op.d_up), at, d_up);
    return d_weight;
  }
};

// A warp takes a row.
template <class Body>
__global__ void __launch_bounds__(kThreads) weighted_backward(const __grid_constant__ Body body) {
  const int64_t row = thread_in_grid() / kLanes;
  if (row >= body.op.in.rows || !is_in_use(body.weights, row)) return;
  const int64_t slot = slot_of(body.weights, row);
  const float weight = float_at(body.weights.values, 0, slot);
  float d_weight = 0;
  for (int col = lane_in_warp() * kPack; col < body.op.in.cols; col += kLanes * kPack)
    d_weight += body(spot(row, col, body.op.in.cols), weight);
  d_weight = across_lanes<Sum>(d_weight);
  if (lane_in_warp() == 0) float_at(body.d_weights, 0, slot) = d_weight;
}

// Calls start(body), with the Body for the function and the tensors' form, which is made of `parts`.
template <template <Function, class> class Body, class Start, class... Parts>
void with_body(Function function, Alike tensors, const Start& start, const Parts&... parts) {
  with_signature<Signature<BF16>>({tensors}, [&]<class Form>(Signature<Form>) {
    switch (function) {
      case Function::kSilu: return start(Body<Function::kSilu, Form>{parts...});
      case Function::kGelu: return start(Body<Function::kGelu, Form>{parts...});
      case Function::kGeluTanh: return start(Body<Function::kGeluTanh, Form>{parts...});
      case Function::kRelu: return start(Body<Function::kRelu, Form>{parts...});
      case Function::kClamp: return start(Body<Function::kClamp, Form>{parts...});
      case Function::kSoftCap: return start(Body<Function::kSoftCap, Form>{parts...});
      case Function::kSigmoid: return start(Body<Function::kSigmoid, Form>{parts...});
      case Function::kIdentity: return start(Body<Function::kIdentity, Form>{parts...});
      case Function::kClampedSwish: return start(Body<Function::kClampedSwish, Form>{parts...});
    }
  });
}

float limit_of(const op::Activation& op) { return op.function == Function::kClamp ? op.rounded_limit() : op.limit; }

}  // namespace

void launch(const op::Activation& op, const Queue& queue) { launch(op::WeightedActivation{op}, queue); }
void launch(const op::ActivationBackward& op, const Queue& queue) { launch(op::WeightedActivationBackward{op}, queue); }

void launch(const op::WeightedActivation& op, const Queue& queue) {
  op::Activation a = op.activation.apart();
  a.limit = limit_of(a);
  const auto start_body = [&](const auto& body) { for_each_pack(a.out.rows, a.out.cols, queue, body); };
  with_body<Activate>(a.function, {a.out, a.in, a.up}, start_body, a, op.weights);
}

void launch(const op::WeightedActivationBackward& op, const Queue& queue) {
  op::ActivationBackward a = op.activation.apart();
  a.limit = limit_of(a.forward());
  const auto start_body = [&]<class Body>(const Body& body) {
    if (!op.d_weights) return for_each_pack(a.in.rows, a.in.cols, queue, body);
    start(weighted_backward<Body>, divide_up(a.in.rows * kLanes, kThreads), kThreads, 0, queue, body);
  };
  with_body<ActivateBackward>(a.function, {a.d_in, a.d_out, a.in, a.up, a.d_up}, start_body, a, op.weights,
                              op.d_weights);
}

}  // namespace trireme::cuda::kernels
