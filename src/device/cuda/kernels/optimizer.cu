// Gradient accumulation, the gradient norm and the weight update, each one pass over memory.

#include <cmath>

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

// The low bits of the logical indices of a pack's elements, which are all that Dither uses.
struct Indices {
  TRIREME_DEVICE Indices(const Window& window, int64_t offset) {
    const int64_t place = window.first + offset;
    if (window.cols == window.logical_cols) {
      TRIREME_EACH(i, kPack) of[i] = static_cast<uint32_t>(window.origin + place) + i;
      return;
    }
    int64_t col = place % window.cols;
    int64_t row_start = window.origin + place / window.cols * window.logical_cols;
    TRIREME_EACH(i, kPack) {
      of[i] = static_cast<uint32_t>(row_start + col);
      if (++col < window.cols) continue;
      col = 0;
      row_start += window.logical_cols;
    }
  }

  uint32_t of[kPack];
};

// A pack of a segment.
struct Place {
  const Segment& segment;
  Spot at;

  TRIREME_DEVICE Indices indices() const { return {segment.dither.window, at.col - segment.offset}; }

  // Rounds bf16 as the segment's Dither says for the op's tensor `number`. Returns the values as stored.
  template <class Form>
  TRIREME_DEVICE Pack write(const Form& t, uint32_t number, const Indices& logical, Pack pack) const {
    if (narrow(t)) pack = dithered(pack, logical.of, segment.dither.key_of(number));
    store(t, at, pack);
    return pack;
  }
};

template <class Body>
struct EachSegment {
  Body body;
  Segments segments;
  uint32_t first_block[Segments::kMost];
};

template <class Body>
__global__ void __launch_bounds__(kThreads) each_segment(const __grid_constant__ EachSegment<Body> work) {
  // From the end, where a unit's large matrices lie.
  int i = work.segments.size() - 1;
  while (blockIdx.x < work.first_block[i]) --i;
  const Segment& segment = work.segments[i];
  const int64_t pack = int64_t{blockIdx.x - work.first_block[i]} * kThreads + threadIdx.x;
  const Spot at = spot(0, segment.offset + pack * kPack, segment.offset + segment.size);
  if (at.count != 0) work.body(Place{segment, at});
}

// Calls body(place) for each pack of each segment, in a thread of its own.
template <class Body>
void for_each_place(const Segments& segments, const Queue& queue, const Body& body) {
  EachSegment<Body> work{body, segments, {}};
  int64_t blocks = 0;
  for (int i = 0; i < segments.size(); ++i) {
    work.first_block[i] = static_cast<uint32_t>(blocks);
    blocks += divide_up(segments[i].size, int64_t{kThreads} * kPack);
  }
  start(each_segment<Body>, blocks, kThreads, 0, queue, work);
}

bool are_whole_packs(const Segments& segments) {
  return std::ranges::all_of(segments, [](const Segment& s) { return s.offset % kPack == 0 && s.size % kPack == 0; });
}

template <class Total, class Term>
struct AccumulatePacks {
  Tensor sum;
  Tensor in;

  TRIREME_DEVICE void operator()(const Place& place) const {
    auto [total, term] = load_both(as<Total>(sum), place.at, as<Term>(in), place.at);
    place.write(as<Total>(sum), 0, place.indices(), total += term);
  }
};

// What both optimizers have.
template <class Master, class Moment, class Gradient, class Rounded>
struct Step {
  template <class Optimizer>
  explicit Step(const Optimizer& op)
      : master{op.master},
        mean{op.mean},
        gradient{op.gradient},
        rounded{op.rounded},
        gradient_scale(static_cast<float>(op.gradient_scale)),
        rate1(static_cast<float>(1 - op.beta1)),
        rate2(static_cast<float>(1 - op.beta2)),
        kept_by_decay(static_cast<float>(1 - op.learning_rate * op.weight_decay)) {}

  TRIREME_DEVICE float kept(const Place& place) const { return place.segment.decays ? kept_by_decay : 1; }
  TRIREME_DEVICE void write(const Place& place, const Indices& indices, const Pack& masters, const Pack& means) const {
    place.write(mean, 1, indices, means);
    store(rounded, place.at, place.write(master, 0, indices, masters));
  }

  Master master;
  Moment mean;
  Gradient gradient;
  Rounded rounded;
  float gradient_scale;
  float rate1;
  float rate2;
  float kept_by_decay;
};

// Calls start(step) with a Step for the op's dtypes: each mix that a job in bf16 can have.
template <class Optimizer, class Start>
void with_step(const Optimizer& op, const Tensor& variance, const Start& start) {
  with_signature<Signature<F32, F32, F32, BF16>, Signature<F32, F32, BF16, BF16>, Signature<F32, BF16, F32, BF16>,
                 Signature<F32, BF16, BF16, BF16>, Signature<BF16, F32, F32, BF16>, Signature<BF16, F32, BF16, BF16>,
                 Signature<BF16, BF16, F32, BF16>, Signature<BF16, BF16, BF16, BF16>>(
      {{op.master}, {op.mean, variance}, {op.gradient}, {op.rounded}},
      [&]<class... Forms>(Signature<Forms...>) { start(Step<Forms...>(op)); }, are_whole_packs(op.segments));
}

template <class Shared>
struct AdamWStep {
  Shared step;
  decltype(Shared::mean) variance;
  float beta2;
  float step_size;
  float unbias;
  float epsilon;

  TRIREME_DEVICE void operator()(const Place& place) const {
    const Bits master_bits = fetch(step.master, place.at);
    const Bits variance_bits = fetch(variance, place.at);
    auto [gradients, means] = load_both(step.gradient, place.at, step.mean, place.at);
    Pack masters = unpack(step.master, master_bits);
    Pack variances = unpack(variance, variance_bits);
    TRIREME_EACH(i, kPack) {
      const float gradient = gradients[i] * step.gradient_scale;
      means[i] += (gradient - means[i]) * step.rate1;
      variances[i] = gradient * step.rate2 * gradient + variances[i] * beta2;
      masters[i] = masters[i] * step.kept(place) - step_size * (means[i] / (sqrtf(variances[i]) * unbias + epsilon));
    }
    const Indices indices = place.indices();
    place.write(variance, 2, indices, variances);
    step.write(place, indices, masters, means);
  }
};

template <class Shared>
struct LionStep {
  Shared step;
  float step_size;

  TRIREME_DEVICE void operator()(const Place& place) const {
    const Bits master_bits = fetch(step.master, place.at);
    auto [gradients, means] = load_both(step.gradient, place.at, step.mean, place.at);
    Pack masters = unpack(step.master, master_bits);
    TRIREME_EACH(i, kPack) {
      const float news = gradients[i] * step.gradient_scale - means[i];
      const float blend = means[i] + news * step.rate1;
      // 0 and NaN stay what they are.
      masters[i] = masters[i] * step.kept(place) - (fabsf(blend) > 0 ? copysignf(step_size, blend) : blend);
      means[i] += news * step.rate2;
    }
    step.write(place, place.indices(), masters, means);
  }
};

struct Squares {
  op::SumSquares op;
  uintptr_t of_block;  // double[blocks]
  int64_t blocks;
};

template <class Form>
__global__ void __launch_bounds__(kThreads) sum_squares(const __grid_constant__ Squares work) {
  const auto in = as<Form>(work.op.in);
  const int64_t step = work.blocks * kThreads * kPack;
  double total = 0;
  for (const Segment& segment : work.op.segments) {
    const int64_t end = segment.offset + segment.size;
    for (int64_t col = segment.offset + thread_in_grid() * kPack; col < end; col += 2 * step) {
      const auto [a, b] = load_both(in, spot(0, col, end), in, spot(0, col + step, end));
      float squares = 0;
      TRIREME_EACH(i, kPack) squares += a[i] * a[i] + b[i] * b[i];
      total += squares;
    }
  }
  total = across_block<Sum>(total);
  if (thread_in_block() == 0) global<double>(work.of_block)[blockIdx.x] = total;
}

__global__ void __launch_bounds__(kThreads) join_squares(const __grid_constant__ Squares work) {
  double total = 0;
  for (int64_t block = threadIdx.x; block < work.blocks; block += kThreads)
    total += global<double>(work.of_block)[block];
  total = across_block<Sum>(total);
  if (thread_in_block() == 0) *global<double>(work.op.total.address) += total;
}

}  // namespace

void launch(const op::Accumulate& op, const Queue& queue) {
  const auto add = [&]<class... Forms>(Signature<Forms...>) {
    for_each_place(op.segments, queue, AccumulatePacks<Forms...>{op.sum, op.in});
  };
  with_signature<Signature<BF16, BF16>, Signature<BF16, F32>, Signature<F32, F32>>({{op.sum}, {op.in}}, add,
                                                                                   are_whole_packs(op.segments));
}

void launch(const op::SumSquares& op, const Queue& queue) {
  constexpr int64_t kMostBlocks = 2048;
  const Squares work{op, queue.workspace, smaller(kMostBlocks, divide_up(op.in.cols, int64_t{4} * kThreads * kPack))};
  const auto sum = [&]<class Form>(Signature<Form>) {
    start(sum_squares<Form>, work.blocks, kThreads, kJoinBytes, queue, work);
  };
  with_signature<Signature<BF16>, Signature<F32>>({{op.in}}, sum, are_whole_packs(op.segments));
  start(join_squares, 1, kThreads, kJoinBytes, queue, work);
}

void launch(const op::AdamW& op, const Queue& queue) {
  const auto steps = static_cast<double>(op.step);
  const auto beta2 = static_cast<float>(op.beta2);
  const auto step_size = static_cast<float>(op.learning_rate / (1 - std::pow(op.beta1, steps)));
  const auto unbias = static_cast<float>(1 / std::sqrt(1 - std::pow(op.beta2, steps)));
  const auto epsilon = static_cast<float>(op.epsilon);
  with_step(op, op.variance, [&]<class Shared>(const Shared& step) {
    using Moment = decltype(Shared::mean);
    for_each_place(op.segments, queue, AdamWStep<Shared>{step, Moment{op.variance}, beta2, step_size, unbias, epsilon});
  });
}

void launch(const op::Lion& op, const Queue& queue) {
  with_step(op, {}, [&]<class Shared>(const Shared& step) {
    for_each_place(op.segments, queue, LionStep<Shared>{step, static_cast<float>(op.learning_rate)});
  });
}

}  // namespace trireme::cuda::kernels
