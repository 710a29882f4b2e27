// Ops with one number for each token and head: attention's sinks, and the delta rule's gates.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

TRIREME_DEVICE float sigmoid_of(float x) { return 1 / (1 + expf(-x)); }
TRIREME_DEVICE float softplus_of(float x) { return larger(x, 0.0F) + log1pf(expf(-fabsf(x))); }

// A thread takes one head of one token, which it alone reads and writes.
__global__ void __launch_bounds__(kThreads) add_sinks(const __grid_constant__ op::AddSinks op) {
  const int64_t heads = op.sinks.cols;
  const int64_t size = op.out.cols / heads;
  const int64_t row = thread_in_grid() / heads;
  const int64_t head = thread_in_grid() % heads;
  if (row >= op.out.rows) return;
  const float lead = element_at(op.sinks, 0, head) - float_at(op.log_sum_exp, row, head);
  const float kept = sigmoid_of(-lead);
  float_at(op.log_sum_exp, row, head) += softplus_of(lead);
  for (int64_t col = 0; col < size; col += kPack) {
    const Spot at = spot(row, col, size).shifted(head * size);
    Pack pack = load(op.out, at);
    TRIREME_EACH(i, kPack) pack[i] *= kept;
    store(op.out, at, pack);
  }
}

// In both backward kernels a block takes a head.
__global__ void __launch_bounds__(kMostThreads) differentiate_sinks(const __grid_constant__ op::SinksBackward op) {
  const op::AddSinks& forward = op.forward;
  const int64_t head = blockIdx.x;
  const int64_t size = forward.out.cols / forward.sinks.cols;
  const float sink = element_at(forward.sinks, 0, head);
  float sum = 0;
  for (int64_t row = thread_in_block(); row < forward.out.rows; row += blockDim.x) {
    float expected = 0;
    for (int64_t col = 0; col < size; col += kPack) {
      const Spot at = spot(row, col, size).shifted(head * size);
      const auto [out, d_out] = load_both(forward.out, at, op.d_out, at);
      TRIREME_EACH(i, kPack) expected += out[i] * d_out[i];
    }
    sum -= expected * expf(sink - float_at(forward.log_sum_exp, row, head));
  }
  sum = across_block<Sum>(sum);
  if (thread_in_block() == 0) add_to_element(op.d_sinks, 0, head, sum);
}

__global__ void __launch_bounds__(kThreads) open_gates(const __grid_constant__ op::DeltaGates op) {
  const int64_t heads = op.bias.cols;
  const int64_t row = thread_in_grid() / heads;
  const int64_t head = thread_in_grid() % heads;
  if (row >= op.in.rows) return;
  float_at(op.gates, row, head) = sigmoid_of(element_at(op.in, row, head));
  float_at(op.gates, row, heads + head) =
      -expf(element_at(op.log_rate, 0, head)) *
      softplus_of(element_at(op.in, row, heads + head) + element_at(op.bias, 0, head));
}

__global__ void __launch_bounds__(kMostThreads) differentiate_gates(const __grid_constant__ op::DeltaGatesBackward op) {
  const op::DeltaGates& forward = op.forward;
  const int64_t head = blockIdx.x;
  const int64_t of_decay = forward.bias.cols + head;
  const float rate = expf(element_at(forward.log_rate, 0, head));
  const float bias = element_at(forward.bias, 0, head);
  float d_log_rate = 0;
  float d_bias = 0;
  for (int64_t row = thread_in_block(); row < forward.in.rows; row += blockDim.x) {
    const float beta = float_at(forward.gates, row, head);
    const float d_decay = float_at(op.d_gates, row, of_decay);
    const float d_a = -d_decay * rate * sigmoid_of(element_at(forward.in, row, of_decay) + bias);
    set_element(op.d_in, row, head, float_at(op.d_gates, row, head) * beta * (1 - beta));
    set_element(op.d_in, row, of_decay, d_a);
    d_log_rate += d_decay * float_at(forward.gates, row, of_decay);
    d_bias += d_a;
  }
  d_log_rate = across_block<Sum>(d_log_rate);
  d_bias = across_block<Sum>(d_bias);
  if (thread_in_block() != 0) return;
  add_to_element(op.d_log_rate, 0, head, d_log_rate);
  add_to_element(op.d_bias, 0, head, d_bias);
}

int threads_for(int64_t rows) { return static_cast<int>(smaller<int64_t>(kMostThreads, round_up(rows, kLanes))); }

}  // namespace

void launch(const op::AddSinks& op, const Queue& queue) {
  start(add_sinks, divide_up(op.log_sum_exp.size(), kThreads), kThreads, 0, queue, op);
}

void launch(const op::SinksBackward& op, const Queue& queue) {
  start(differentiate_sinks, op.d_sinks.cols, threads_for(op.d_out.rows), kJoinBytes, queue, op);
}

void launch(const op::DeltaGates& op, const Queue& queue) {
  start(open_gates, divide_up(op.in.rows * op.bias.cols, kThreads), kThreads, 0, queue, op);
}

void launch(const op::DeltaGatesBackward& op, const Queue& queue) {
  start(differentiate_gates, op.forward.bias.cols, threads_for(op.d_in.rows), kJoinBytes, queue, op);
}

}  // namespace trireme::cuda::kernels
