// Time2Vec, and the sum that gives a gain its gradient. A sum over the tokens comes in two launches: blocks leave their
// terms in the workspace, and one block adds those up.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

constexpr int64_t kMostSummingBlocks = 512;

// Before the gain.
struct Wave {
  float value;
  float slope;
};

// The product and the turn each come in two floats, of which the second is what rounding took from the first.
TRIREME_DEVICE Wave wave_at(const op::Time2Vec& op, int64_t row, int64_t col) {
  constexpr double kTurn = 6.283185307179586;
  constexpr auto kRoundedTurn = static_cast<float>(kTurn);
  if (index_at(op.positions, row) < op.first_position) return {0, 0};
  const auto time = static_cast<float>(index_at(op.times, row));
  const float weight = float_at(op.weight, 0, col);
  const float bias = float_at(op.bias, 0, col);
  if (col + 1 == op.out.cols) return {fmaf(time, weight, bias), 1};
  const float product = time * weight;
  const float turns = rintf((product + bias) * (1 / kRoundedTurn));
  const float rest = fmaf(-turns, static_cast<float>(kTurn - kRoundedTurn), fmaf(time, weight, -product));
  const float phase = fmaf(-turns, kRoundedTurn, product) + rest + bias;
  return op.cosine ? Wave{fast_cos(phase), -fast_sin(phase)} : Wave{fast_sin(phase), fast_cos(phase)};
}

__global__ void __launch_bounds__(kThreads) add_times(const __grid_constant__ op::Time2Vec op) {
  const int64_t row = blockIdx.x;
  for (int64_t col = thread_in_block(); col < op.out.cols; col += kThreads)
    float_at(op.out, row, col) += float_at(op.gain, 0, 0) * wave_at(op, row, col).value;
}

struct TimeTerms {
  op::Time2VecBackward op;
  Tensor terms;  // [3 * blocks, W]: of the weight, the bias and the gain
};

__global__ void __launch_bounds__(kThreads) find_time_terms(const __grid_constant__ TimeTerms work) {
  const op::Time2Vec& op = work.op.forward;
  for (int64_t col = thread_in_block(); col < op.out.cols; col += kThreads) {
    float sums[3] = {};
    for (int64_t row = blockIdx.x; row < op.out.rows; row += gridDim.x) {
      const Wave wave = wave_at(op, row, col);
      const float gradient = float_at(op.out, row, col);
      sums[0] += gradient * wave.slope * static_cast<float>(index_at(op.times, row));
      sums[1] += gradient * wave.slope;
      sums[2] += gradient * wave.value;
    }
    TRIREME_EACH(i, 3) float_at(work.terms, int64_t{3} * blockIdx.x + i, col) = sums[i];
  }
}

__global__ void __launch_bounds__(kThreads) add_time_terms(const __grid_constant__ TimeTerms work) {
  const float gain = float_at(work.op.forward.gain, 0, 0);
  float d_gain = 0;
  for (int64_t col = thread_in_block(); col < work.terms.cols; col += kThreads) {
    float sums[3] = {};
    for (int64_t row = 0; row < work.terms.rows; row += 3) {
      TRIREME_EACH(i, 3) sums[i] += float_at(work.terms, row + i, col);
    }
    add_to_element(work.op.d_weight, 0, col, gain * sums[0]);
    add_to_element(work.op.d_bias, 0, col, gain * sums[1]);
    d_gain += sums[2];
  }
  d_gain = across_block<Sum>(d_gain);
  if (thread_in_block() == 0) add_to_element(work.op.d_gain, 0, 0, d_gain);
}

struct ProductTerms {
  op::SumProducts op;
  Tensor terms;  // [1, blocks]
};

// A warp takes a row at a time.
__global__ void __launch_bounds__(kThreads) find_product_terms(const __grid_constant__ ProductTerms work) {
  const op::SumProducts& op = work.op;
  float sum = 0;
  for (int64_t row = thread_in_grid() / kLanes; row < op.a.rows; row += int64_t{gridDim.x} * (kThreads / kLanes)) {
    for (int col = lane_in_warp() * kPack; col < op.a.cols; col += kLanes * kPack) {
      const Spot at = spot(row, col, op.a.cols);
      const TwoPacks packs = load_both(op.a, at, op.b, at);
      TRIREME_EACH(i, kPack) sum += packs.first[i] * packs.second[i];
    }
  }
  sum = across_block<Sum>(sum);
  if (thread_in_block() == 0) float_at(work.terms, 0, blockIdx.x) = sum;
}

__global__ void __launch_bounds__(kLanes) add_product_terms(const __grid_constant__ ProductTerms work) {
  double sum = 0;
  for (int i = lane_in_warp(); i < work.terms.cols; i += kLanes) sum += float_at(work.terms, 0, i);
  sum = across_lanes<Sum>(sum);
  if (lane_in_warp() == 0) add_to_element(work.op.sum, 0, 0, static_cast<float>(sum));
}

}  // namespace

void launch(const op::Time2Vec& op, const Queue& queue) { start(add_times, op.out.rows, kThreads, 0, queue, op); }

void launch(const op::Time2VecBackward& op, const Queue& queue) {
  constexpr int64_t kLeastRows = 16;
  const Tensor& d_out = op.forward.out;
  const int64_t room = kWorkspaceBytes / (3 * round_up(d_out.cols, kPack) * size_of(DType::kF32));
  const int64_t blocks = smaller(divide_up(d_out.rows, kLeastRows), smaller(kMostSummingBlocks, room));
  const TimeTerms work{op, matrix_at(queue.workspace, 3 * blocks, d_out.cols)};
  start(find_time_terms, blocks, kThreads, 0, queue, work);
  start(add_time_terms, 1, kThreads, kJoinBytes, queue, work);
}

void launch(const op::SumProducts& op, const Queue& queue) {
  const int64_t blocks = smaller(divide_up(op.a.rows, kThreads / kLanes), kMostSummingBlocks);
  const ProductTerms work{op, matrix_at(queue.workspace, 1, blocks)};
  start(find_product_terms, blocks, kThreads, kJoinBytes, queue, work);
  start(add_product_terms, 1, kLanes, 0, queue, work);
}

}  // namespace trireme::cuda::kernels
