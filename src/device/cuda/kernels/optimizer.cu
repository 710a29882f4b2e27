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

// A tensor that, if bf16, is rounded as Dither says.
struct Dithered {
  Dithered(const Tensor& stored, const Dither& dither, uint32_t number) : tensor(stored), key(dither.key_of(number)) {}

  // Returns the values as stored.
  TRIREME_DEVICE Pack write(Spot at, const Indices& indices, Pack pack) const {
    if (narrow(tensor)) {
      TRIREME_EACH(i, kPack) {
        const uint32_t cut = (__float_as_uint(pack[i]) + (scramble(indices.of[i], key) >> 16)) & 0xffff0000U;
        if (!isnan(pack[i])) pack[i] = __uint_as_float(cut);
      }
    }
    store(tensor, at, pack);
    return pack;
  }

  Tensor tensor;
  uint32_t key;
};

struct AccumulatePacks {
  Dithered sum;
  Tensor in;
  Window window;

  TRIREME_DEVICE void operator()(Spot at) const {
    auto [total, term] = load_both(sum.tensor, at, in, at);
    sum.write(at, Indices(window, at.col), total += term);
  }
};

// What both optimizers have.
struct Step {
  template <class Optimizer>
  explicit Step(const Optimizer& op)
      : master(op.master, op.dither, 0),
        mean(op.mean, op.dither, 1),
        rounded(op.rounded),
        gradient(op.gradient),
        window(op.dither.window),
        gradient_scale(static_cast<float>(op.gradient_scale)),
        rate1(static_cast<float>(1 - op.beta1)),
        rate2(static_cast<float>(1 - op.beta2)),
        kept(static_cast<float>(1 - op.learning_rate * op.weight_decay)) {}

  TRIREME_DEVICE void write(Spot at, const Indices& indices, const Pack& masters, const Pack& means) const {
    mean.write(at, indices, means);
    const Pack stored = master.write(at, indices, masters);
    if (given(rounded)) store(rounded, at, stored);
  }

  Dithered master;
  Dithered mean;
  Tensor rounded;
  Tensor gradient;
  Window window;
  float gradient_scale;
  float rate1;
  float rate2;
  float kept;
};

struct AdamWStep {
  Step step;
  Dithered variance;
  float beta2;
  float step_size;
  float unbias;
  float epsilon;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits master_bits = fetch(step.master.tensor, at);
    const Bits variance_bits = fetch(variance.tensor, at);
    auto [gradients, means] = load_both(step.gradient, at, step.mean.tensor, at);
    Pack masters = unpack(step.master.tensor, master_bits);
    Pack variances = unpack(variance.tensor, variance_bits);
    TRIREME_EACH(i, kPack) {
      const float gradient = gradients[i] * step.gradient_scale;
      means[i] += (gradient - means[i]) * step.rate1;
      variances[i] = gradient * step.rate2 * gradient + variances[i] * beta2;
      masters[i] = masters[i] * step.kept - step_size * (means[i] / (sqrtf(variances[i]) * unbias + epsilon));
    }
    const Indices indices(step.window, at.col);
    variance.write(at, indices, variances);
    step.write(at, indices, masters, means);
  }
};

struct LionStep {
  Step step;
  float step_size;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits master_bits = fetch(step.master.tensor, at);
    auto [gradients, means] = load_both(step.gradient, at, step.mean.tensor, at);
    Pack masters = unpack(step.master.tensor, master_bits);
    TRIREME_EACH(i, kPack) {
      const float news = gradients[i] * step.gradient_scale - means[i];
      const float blend = means[i] + news * step.rate1;
      // 0 and NaN stay what they are.
      masters[i] = masters[i] * step.kept - (fabsf(blend) > 0 ? copysignf(step_size, blend) : blend);
      means[i] += news * step.rate2;
    }
    step.write(at, Indices(step.window, at.col), masters, means);
  }
};

struct Squares {
  op::SumSquares op;
  uintptr_t of_block;  // double[blocks]
  int64_t blocks;
};

__global__ void __launch_bounds__(kThreads) sum_squares(const __grid_constant__ Squares work) {
  const Tensor& in = work.op.in;
  const int64_t step = work.blocks * kThreads * kPack;
  double total = 0;
  for (int64_t col = thread_in_grid() * kPack; col < in.cols; col += 2 * step) {
    const auto [a, b] = load_both(in, spot(0, col, in.cols), in, spot(0, col + step, in.cols));
    float squares = 0;
    TRIREME_EACH(i, kPack) squares += a[i] * a[i] + b[i] * b[i];
    total += squares;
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
  for_each_pack(1, op.sum.cols, queue, AccumulatePacks{{op.sum, op.dither, 0}, op.in, op.dither.window});
}

void launch(const op::SumSquares& op, const Queue& queue) {
  constexpr int64_t kMostBlocks = 2048;
  const Squares work{op, queue.workspace, smaller(kMostBlocks, divide_up(op.in.cols, int64_t{4} * kThreads * kPack))};
  start(sum_squares, work.blocks, kThreads, kJoinBytes, queue, work);
  start(join_squares, 1, kThreads, kJoinBytes, queue, work);
}

void launch(const op::AdamW& op, const Queue& queue) {
  const auto steps = static_cast<double>(op.step);
  const AdamWStep step{.step = Step(op),
                       .variance = {op.variance, op.dither, 2},
                       .beta2 = static_cast<float>(op.beta2),
                       .step_size = static_cast<float>(op.learning_rate / (1 - std::pow(op.beta1, steps))),
                       .unbias = static_cast<float>(1 / std::sqrt(1 - std::pow(op.beta2, steps))),
                       .epsilon = static_cast<float>(op.epsilon)};
  for_each_pack(1, op.master.cols, queue, step);
}

void launch(const op::Lion& op, const Queue& queue) {
  for_each_pack(1, op.master.cols, queue, LionStep{Step(op), static_cast<float>(op.learning_rate)});
}

}  // namespace trireme::cuda::kernels
