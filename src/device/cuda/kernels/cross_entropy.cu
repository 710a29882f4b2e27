#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

using Summary = op::SummariseLogits;

constexpr float kLowest = std::numeric_limits<float>::lowest();  // unlike minus infinity, it can be subtracted

TRIREME_DEVICE float weight_of(const Tensor& weights, int64_t row) {
  return weights.address != 0 ? float_at(weights, 0, row) : 1.0F;
}

// What one thread knows of a row, in one pass over it.
struct Running {
  float max = kLowest;
  float sum = 0;                     // of exp(logit - max)
  float before_target = -kInfinity;  // the largest logit with a lower id

  TRIREME_DEVICE void add(Pack logits, Spot at, int64_t target) {
    const auto before = static_cast<int>(larger<int64_t>(0, smaller<int64_t>(kPack, target - at.col)));
    float top = max;
    TRIREME_EACH(i, kPack) {
      if (i >= at.count) logits[i] = -kInfinity;
      top = fmaxf(top, logits[i]);
      if (i < before) before_target = fmaxf(before_target, logits[i]);
    }
    sum *= fast_exp(max - top);
    max = top;
    TRIREME_EACH(i, kPack) sum += fast_exp(logits[i] - max);
  }
};

// A block takes a row. `Form` is that of the row's whole packs: an odd vocabulary leaves part of another.
template <class Form>
__global__ void __launch_bounds__(kMostThreads) summarise(const __grid_constant__ op::SummariseLogits op) {
  const int64_t row = blockIdx.x;
  const int64_t cols = op.logits.cols;
  const int64_t target = index_at(op.targets, row) - op.first_id;
  const int64_t step = int64_t{blockDim.x} * kPack;
  Running own;
  const int64_t packed = cols / kPack * kPack;
  for (int64_t col = int64_t{threadIdx.x} * kPack; col < packed; col += 2 * step) {
    const Spot first{row, col, kPack};
    const Spot second{row, col + step, col + step < packed ? kPack : 0};
    const TwoPacks logits = load_both(as<Form>(op.logits), first, as<Form>(op.logits), second);
    own.add(logits.first, first, target);
    if (second.count != 0) own.add(logits.second, {row, second.col, kPack}, target);
  }
  if (const Spot rest = spot(row, packed, cols); thread_in_block() == 0) own.add(load(op.logits, rest), rest, target);
  const float max = across_block<Max>(own.max);
  const float sum = across_block<Sum>(own.sum * fast_exp(own.max - max));
  const float before_target = across_block<Max>(own.before_target);
  if (thread_in_block() > 0) return;

  const bool inside = target >= 0 && target < cols;
  const float target_logit = load(op.logits, {row, target, inside ? 1 : 0})[0];
  float_at(op.summary, row, Summary::kMax) = max;
  float_at(op.summary, row, Summary::kSumExp) = sum;
  float_at(op.summary, row, Summary::kTargetLogit) = target_logit;
  float_at(op.summary, row, Summary::kTargetLeads) = inside && target_logit == max && before_target < max ? 1 : 0;
}

// One block takes all rows, which are only a few numbers each.
__global__ void __launch_bounds__(kMostThreads) join_summaries(const __grid_constant__ op::CrossEntropy op) {
  const int64_t rows = op.whole.rows;
  double loss = 0;
  double correct = 0;
  for (int64_t row = threadIdx.x; row < rows; row += blockDim.x) {
    float max = float_at(op.summaries, row, Summary::kMax);
    float leads = float_at(op.summaries, row, Summary::kTargetLeads);
    for (int64_t part = row + rows; part < op.summaries.rows; part += rows) {
      if (float_at(op.summaries, part, Summary::kMax) > max) {
        max = float_at(op.summaries, part, Summary::kMax);
        leads = float_at(op.summaries, part, Summary::kTargetLeads);
      }
    }
    float sum = 0;
    float target_logit = 0;
    for (int64_t part = row; part < op.summaries.rows; part += rows) {
      sum += float_at(op.summaries, part, Summary::kSumExp) * expf(float_at(op.summaries, part, Summary::kMax) - max);
      target_logit += float_at(op.summaries, part, Summary::kTargetLogit);
    }
    float_at(op.whole, row, Summary::kMax) = max;
    float_at(op.whole, row, Summary::kSumExp) = sum;
    float_at(op.whole, row, Summary::kTargetLogit) = target_logit;
    float_at(op.whole, row, Summary::kTargetLeads) = leads;
    const bool is_filler = index_at(op.targets, row) < 0;
    if (given(op.log_probabilities))
      float_at(op.log_probabilities, 0, row) = is_filler ? 0 : target_logit - max - logf(sum);
    if (is_filler) continue;
    loss += (double{max} - target_logit + logf(sum)) * weight_of(op.weights, row);
    correct += leads;
  }
  loss = across_block<Sum>(loss);
  correct = across_block<Sum>(correct);
  if (thread_in_block() > 0) return;
  global<double>(op.totals.address)[op::CrossEntropy::kLoss] += loss;
  global<double>(op.totals.address)[op::CrossEntropy::kCorrect] += correct;
}

template <class Form>
struct ToGradient {
  op::CrossEntropyBackward op;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits bits = fetch(as<Form>(op.logits), at);
    const int64_t target = index_at(op.targets, at.row);
    const float max = float_at(op.whole, at.row, Summary::kMax);
    const float scale = op.scale * weight_of(op.weights, at.row);
    const float per_exp = scale * fast_reciprocal(float_at(op.whole, at.row, Summary::kSumExp));
    const auto in_pack = static_cast<int>(target - op.first_id - at.col);
    Pack pack = unpack(as<Form>(op.logits), bits);
    const Pack logits = pack;
    TRIREME_EACH(i, kPack) pack[i] = fast_exp(pack[i] - max) * per_exp - (i == in_pack ? scale : 0);
    if (op.soft_cap > 0) {
      const float per_cap = fast_reciprocal(op.soft_cap);
      TRIREME_EACH(i, kPack) pack[i] *= slope_of_tanh(logits[i] * per_cap);
    }
    store(as<Form>(op.logits), at, target >= 0 ? pack : Pack{});
  }
};

Tensor whole_packs_of(const Tensor& logits) { return logits.col_range(0, logits.cols / kPack * kPack); }

int threads_for(int64_t tasks) { return static_cast<int>(smaller<int64_t>(round_up(tasks, kLanes), kMostThreads)); }

}  // namespace

void launch(const op::SummariseLogits& op, const Queue& queue) {
  constexpr int64_t kFewestCols = 8 * kPack;  // of a thread, so that joining the threads' results costs little
  with_signature<Signature<BF16>>({{whole_packs_of(op.logits)}}, [&]<class Form>(Signature<Form>) {
    start(summarise<Form>, op.logits.rows, threads_for(divide_up(op.logits.cols, kFewestCols)), kJoinBytes, queue, op);
  });
}

void launch(const op::CrossEntropy& op, const Queue& queue) {
  start(join_summaries, 1, threads_for(op.whole.rows), kJoinBytes, queue, op);
}

void launch(const op::CrossEntropyBackward& op, const Queue& queue) {
  op::CrossEntropyBackward part = op;
  part.logits = whole_packs_of(op.logits);
  with_signature<Signature<BF16>>({{part.logits}}, [&]<class Form>(Signature<Form>) {
    for_each_pack(part.logits.rows, part.logits.cols, queue, ToGradient<Form>{part});
  });
  part.first_id += part.logits.cols;
  part.logits = op.logits.col_range(part.logits.cols, op.logits.cols - part.logits.cols);
  for_each_pack(part.logits.rows, part.logits.cols, queue, ToGradient<Tensor>{part});
}

}  // namespace trireme::cuda::kernels
