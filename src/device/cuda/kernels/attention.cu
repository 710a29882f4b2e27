// The way into attention, and the small kernels that go before it.

#include "device/cuda/kernels/attention.cuh"

namespace trireme::cuda::kernels {
namespace {

constexpr int kLanesPerHead = 8;

__global__ void __launch_bounds__(kThreads) find_expected(const __grid_constant__ BackwardProblem problem) {
  const Problem& p = problem.forward;
  const int64_t task = thread_in_grid() / kLanesPerHead;
  const int64_t row = task / p.heads;
  const int64_t head = task % p.heads;
  const int size = row < p.op.q.rows ? p.head_size : 0;
  const int member = thread_in_block() % kLanesPerHead;
  float sum = 0;
  for (int col = member * kPack; col < size; col += kLanesPerHead * kPack) {
    const Spot at = spot(row, col, size).shifted(head * size);
    const auto [out, d_out] = load_both(p.op.out, at, problem.d_out, at);
    TRIREME_EACH(i, kPack) sum += out[i] * d_out[i];
  }
  sum = across_lanes<Sum>(sum, kLanesPerHead);
  if (member == 0 && size > 0) float_at(problem.expected, row, head) = sum;
}

__global__ void __launch_bounds__(kThreads) lay_out(const __grid_constant__ RaggedLayout op) {
  const int64_t slot = thread_in_grid();
  if (slot > op.slots) return;
  const int64_t samples = op.sample_starts.cols - 1;
  const int32_t first = index_at(op.sample_starts, smaller(slot, samples));
  if (slot < op.slots)
    global<int32_t>(op.lengths)[slot] = index_at(op.sample_starts, smaller(slot + 1, samples)) - first;
  for (const RaggedLayout::Offsets& offsets : op.offsets) {
    if (offsets.address != 0) global<int64_t>(offsets.address)[slot] = first * offsets.stride;
  }
}

}  // namespace

void launch(const op::Attention& op, const Queue& queue) {
  narrow(op.q) ? launch_flash(Problem(op), queue) : launch_fp32(Problem(op), queue);
}

void launch(const op::AttentionBackward& op, const Queue& queue) {
  const int64_t rows = op.d_q.rows;
  const int64_t heads = op.forward.heads();
  const Tensor expected{
      op.scratch.address + op.d_q.size() * sizeof(float), DType::kF32, Place::kDevice, rows, heads, heads};
  const Tensor d_q_sum{op.scratch.address, DType::kF32, Place::kDevice, rows, op.d_q.cols, op.d_q.cols};
  const BackwardProblem problem{Problem(op.forward), op.d_q, op.d_k, op.d_v, op.d_out, expected, d_q_sum};
  start(find_expected, divide_up(rows * heads * kLanesPerHead, kThreads), kThreads, 0, queue, problem);
  narrow(op.d_q) ? launch_flash(problem, queue) : launch_fp32(problem, queue);
}

void launch(const RaggedLayout& op, const Queue& queue) {
  start(lay_out, divide_up(op.slots + 1, kThreads), kThreads, 0, queue, op);
}

}  // namespace trireme::cuda::kernels
