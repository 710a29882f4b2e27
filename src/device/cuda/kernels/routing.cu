// Choosing experts, sorting the choices, and adding up the experts' rows.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

// The routing kernels give a token to a warp, and its j-th choice to lane j.
static_assert(op::Route::kMostChosen <= kLanes);

// Orders experts as they are chosen: by their logits, with a NaN above all, and the first of equals first.
TRIREME_DEVICE uint64_t priority_of(float logit, int expert) {
  const uint32_t bits = __float_as_uint(isnan(logit) ? kInfinity : logit + 0.0F);
  return uint64_t{bits >> 31 != 0 ? ~bits : bits | 0x80000000U} << 32 | ~static_cast<uint32_t>(expert);
}

struct Largest {
  TRIREME_DEVICE uint64_t operator()(uint64_t a, uint64_t b) const { return larger(a, b); }
};

// One token's probabilities. `choice` is the lane's, or -1.
struct Probabilities {
  TRIREME_DEVICE Probabilities(const op::Route& op, int64_t t, int choice)
      : logits(&float_at(op.logits, t, 0)), scale(op.logit_scale) {
    max = across_lanes<Max>(choice >= 0 ? logits[choice] : -kInfinity);
    float sum = 0;
    for (int e = lane_in_warp(); e < op.logits.cols; e += kLanes) sum += (*this)(e);
    per_sum = 1 / across_lanes<Sum>(sum);
    const float own = choice >= 0 ? (*this)(choice) : 0;
    const float of_chosen = across_lanes<Sum>(own);
    share = op.renormalise ? own / of_chosen : own;
  }

  TRIREME_DEVICE float operator()(int e) const { return expf(scale * (logits[e] - max)) * per_sum; }

  const float* logits;
  float scale;
  float max = 0;
  float per_sum = 1;
  float share = 0;  // the weight of the lane's choice, before its expert's scale
};

TRIREME_DEVICE float scale_of(const op::Route& op, int expert) {
  return given(op.expert_scale) && expert >= 0 ? element_at(op.expert_scale, 0, expert) : 1;
}

// Ends with the warp's barrier.
TRIREME_DEVICE void clear_row(const Tensor& t, int64_t row) {
  for (int col = lane_in_warp(); row < t.rows && col < t.cols; col += kLanes) set_element(t, row, col, 0);
  __syncwarp();
}

__global__ void __launch_bounds__(kThreads) route(const __grid_constant__ op::Route op) {
  const int64_t t = thread_in_grid() / kLanes;
  if (t >= op.choices.rows) return;
  const int64_t slot = t * op.choices.cols + lane_in_warp();
  const bool has_slot = lane_in_warp() < op.choices.cols;
  clear_row(op.spread, t);
  if (t >= op.tokens) {
    if (has_slot) global<int32_t>(op.choices.address)[slot] = -1;
    return clear_row(op.weights, t);
  }

  int choice = -1;
  uint64_t previous = ~uint64_t{0};
  for (int j = 0; j < op.choices.cols; ++j) {
    uint64_t best = 0;
    for (int e = lane_in_warp(); e < op.logits.cols; e += kLanes) {
      const uint64_t priority = priority_of(float_at(op.logits, t, e), e);
      if (priority < previous) best = larger(best, priority);
    }
    previous = across_lanes<Largest>(best);
    if (j == lane_in_warp()) choice = static_cast<int>(~static_cast<uint32_t>(previous));
  }

  const Probabilities p(op, t, choice);
  for (int e = lane_in_warp(); given(op.usage) && e < op.logits.cols; e += kLanes)
    float_at(op.usage, t, op.logits.cols + e) += p(e);
  if (!has_slot) return;
  const float weight = p.share * scale_of(op, choice);
  global<int32_t>(op.choices.address)[slot] = choice;
  float_at(op.weights, 0, slot) = weight;
  if (given(op.spread)) set_element(op.spread, t, choice, weight);
  add_to_element(op.usage, t, choice, 1);
}

__global__ void __launch_bounds__(kThreads) route_backward(const __grid_constant__ op::RouteBackward op) {
  const op::Route& forward = op.forward;
  const int64_t t = thread_in_grid() / kLanes;
  if (t >= op.d_logits.rows) return;
  clear_row(op.scale_terms, t);
  if (t >= forward.tokens) return clear_row(op.d_logits, t);
  const int64_t slot = t * forward.choices.cols + lane_in_warp();
  const int choice = lane_in_warp() < forward.choices.cols ? index_at(forward.choices, slot) : -1;
  const Probabilities p(forward, t, choice);

  float term = 0;
  if (choice >= 0) {
    term = p.share * (float_at(op.d_weights, 0, slot) + (given(op.d_spread) ? element_at(op.d_spread, t, choice) : 0));
    add_to_element(op.scale_terms, t, choice, term);
  }
  term *= scale_of(forward, choice);
  const float of_chosen = across_lanes<Sum>(term);
  const auto d_probability = [&](int e) { return given(op.d_probabilities) ? float_at(op.d_probabilities, t, e) : 0; };
  float expected = 0;
  for (int e = lane_in_warp(); e < forward.logits.cols; e += kLanes) expected += p(e) * d_probability(e);
  // Renormalised weights are a softmax of the chosen logits alone.
  expected = across_lanes<Sum>(expected) + (forward.renormalise ? 0 : of_chosen);
  const auto write = [&](int e, float more) {
    set_element(op.d_logits, t, e, forward.logit_scale * (p(e) * (d_probability(e) - expected) + more));
  };
  for (int e = lane_in_warp(); e < forward.logits.cols; e += kLanes) write(e, 0);
  __syncwarp();
  if (choice >= 0) write(choice, forward.renormalise ? term - of_chosen * p.share : term);
}

struct Balance {
  op::BalanceLoss op;
  Tensor losses;  // [1, samples]
};

// A block takes a sample, and a thread an expert.
__global__ void __launch_bounds__(kThreads) balance(const __grid_constant__ Balance work) {
  const op::BalanceLoss& op = work.op;
  const int64_t experts = op.d_probabilities.cols;
  const int first = index_at(op.sample_starts, blockIdx.x);
  const int last = index_at(op.sample_starts, blockIdx.x + 1);
  const float per_token = 1 / static_cast<float>(last - first);
  float loss = 0;
  for (int e = thread_in_block(); e < experts; e += kThreads) {
    float chosen = 0;
    float probability = 0;
    for (int t = first; t < last; ++t) {
      chosen += float_at(op.usage, t, e);
      probability += float_at(op.usage, t, experts + e);
    }
    chosen *= per_token * per_token;
    loss += chosen * probability;
    for (int t = first; t < last; ++t) float_at(op.d_probabilities, t, e) = op.gradient_scale * chosen;
  }
  loss = across_block<Sum>(loss);
  if (thread_in_block() == 0) float_at(work.losses, 0, blockIdx.x) = loss;
}

__global__ void __launch_bounds__(kLanes) add_losses(const __grid_constant__ Balance work) {
  double sum = 0;
  for (int64_t sample = lane_in_warp(); sample < work.losses.cols; sample += kLanes)
    sum += float_at(work.losses, 0, sample);
  sum = across_lanes<Sum>(sum);
  if (lane_in_warp() == 0) *global<double>(work.op.total.address) += work.op.loss_scale * sum;
}

struct SortRoom {
  double for_joins[kJoinBytes / sizeof(double)];
  int counts[kMostThreads];
};

// A block takes an expert, and each of its threads a run of the slots.
__global__ void __launch_bounds__(kMostThreads) sort_by_expert(const __grid_constant__ op::SortByExpert op) {
  const auto expert = static_cast<int>(blockIdx.x);
  const auto slots = static_cast<int>(op.choices.rows * op.choices.cols);
  const int each = (slots + static_cast<int>(blockDim.x) - 1) / static_cast<int>(blockDim.x);
  const int first = smaller(slots, thread_in_block() * each);
  const int last = smaller(slots, first + each);
  const auto choice_at = [&](int slot) { return index_at(op.choices, slot) - static_cast<int>(op.first_expert); };

  int earlier = 0;
  int own = 0;
  for (int slot = first; slot < last; ++slot) {
    const int choice = choice_at(slot);
    earlier += choice >= 0 && choice < expert ? 1 : 0;
    own += choice == expert ? 1 : 0;
    if (expert == 0 && (choice < 0 || choice >= static_cast<int>(gridDim.x)))
      global<int32_t>(op.rows.address)[slot] = -1;
  }
  int* counts = shared<SortRoom>()->counts;
  counts[thread_in_block()] = own;
  const int start = across_block<Sum>(earlier);
  int row = start;
  for (int thread = 0; thread < thread_in_block(); ++thread) row += counts[thread];
  for (int slot = first; slot < last; ++slot) {
    if (choice_at(slot) != expert) continue;
    global<int32_t>(op.slots.address)[row] = slot;
    global<int32_t>(op.tokens.address)[row] = slot / static_cast<int>(op.choices.cols);
    global<int32_t>(op.rows.address)[slot] = row++;
  }
  if (threadIdx.x + 1 < blockDim.x) return;
  if (expert == 0) global<int32_t>(op.starts.address)[0] = 0;
  global<int32_t>(op.starts.address)[expert + 1] = row;
  if (given(op.load)) global<double>(op.load.address)[expert] += row - start;
}

template <class Form>
struct Combine {
  op::CombineRows op;

  TRIREME_DEVICE void operator()(Spot at) const {
    Pack sum{};
    for (int64_t j = 0; j < op.rows.cols; ++j) {
      const int32_t row = index_at(op.rows, at.row * op.rows.cols + j);
      sum += load(as<Form>(op.in), {row, at.col, row >= 0 ? at.count : 0});
    }
    store(as<Form>(op.out), at, sum);
  }
};

// A spot's row is an expert.
struct SumExpertRows {
  op::ExpertBiasGradient op;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Spot in_bias = at.in_row(0).shifted(at.row * op.d_out.cols);
    Pack sum = load(op.d_bias, in_bias);
    for (int row = index_at(op.groups.starts, at.row); row < index_at(op.groups.starts, at.row + 1); ++row)
      sum += load(op.d_out, at.in_row(row));
    store(op.d_bias, in_bias, sum);
  }
};

}  // namespace

void launch(const op::Route& op, const Queue& queue) {
  start(route, divide_up(op.choices.rows * kLanes, kThreads), kThreads, 0, queue, op);
}

void launch(const op::RouteBackward& op, const Queue& queue) {
  start(route_backward, divide_up(op.d_logits.rows * kLanes, kThreads), kThreads, 0, queue, op);
}

void launch(const op::BalanceLoss& op, const Queue& queue) {
  const Balance work{op, matrix_at(queue.workspace, 1, op.sample_starts.cols - 1)};
  start(balance, work.losses.cols, kThreads, kJoinBytes, queue, work);
  start(add_losses, 1, kLanes, 0, queue, work);
}

void launch(const op::SortByExpert& op, const Queue& queue) {
  constexpr int64_t kFewestSlots = 8;  // of a thread
  const int64_t threads = smaller<int64_t>(kMostThreads, round_up(divide_up(op.choices.size(), kFewestSlots), kLanes));
  start(sort_by_expert, op.starts.cols - 1, static_cast<int>(threads), sizeof(SortRoom), queue, op);
}

void launch(const op::CombineRows& op, const Queue& queue) {
  with_signature<Signature<BF16>>({{op.out, op.in}}, [&]<class Form>(Signature<Form>) {
    for_each_pack(op.out.rows, op.out.cols, queue, Combine<Form>{op});
  });
}

void launch(const op::ExpertBiasGradient& op, const Queue& queue) {
  for_each_pack(op.groups.experts(), op.d_out.cols, queue, SumExpertRows{op});
}

}  // namespace trireme::cuda::kernels
