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

// The block's row. `Form` is that of its whole packs, which `keep` is shown: an odd vocabulary leaves part of another.
template <class Form, class Keep>
TRIREME_DEVICE void summarise_row(const op::SummariseLogits& op, const Keep& keep) {
  const int64_t row = blockIdx.x;
  const int64_t cols = op.logits.cols;
  const int64_t target = index_at(op.targets, row) - op.first_id;
  const int64_t step = int64_t{blockDim.x} * kPack;
  Running own;
  const auto take = [&](Spot at, const Bits& bits) {
    keep(at.col, bits);
    own.add(unpack(as<Form>(op.logits), bits), {row, at.col, kPack}, target);
  };
  const int64_t packed = cols / kPack * kPack;
  for (int64_t col = int64_t{threadIdx.x} * kPack; col < packed; col += 2 * step) {
    const Spot first{row, col, kPack};
    const Spot second{row, col + step, col + step < packed ? kPack : 0};
    const Bits of_first = fetch(as<Form>(op.logits), first);
    const Bits of_second = fetch(as<Form>(op.logits), second);
    take(first, of_first);
    if (second.count != 0) take(second, of_second);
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

template <class Form>
__global__ void __launch_bounds__(kMostThreads) summarise(const __grid_constant__ op::SummariseLogits op) {
  summarise_row<Form>(op, [](int64_t /*col*/, const Bits& /*bits*/) {});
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

// Turns one row's logits into their gradient, once the row has its summary.
struct RowGradient {
  TRIREME_DEVICE RowGradient(const op::CrossEntropyBackward& op, int64_t row)
      : is_filler(index_at(op.targets, row) < 0),
        target(index_at(op.targets, row) - op.first_id),
        max(float_at(op.whole, row, Summary::kMax)),
        scale(op.scale * weight_of(op.weights, row)),
        per_exp(scale * fast_reciprocal(float_at(op.whole, row, Summary::kSumExp))),
        per_cap(op.soft_cap > 0 ? fast_reciprocal(op.soft_cap) : 0) {}

  template <class Form>
  TRIREME_DEVICE void replace(const Form& tensor, Spot at, const Bits& bits) const {
    const auto in_pack = static_cast<int>(target - at.col);
    const Pack logits = unpack(tensor, bits);
    Pack pack;
    TRIREME_EACH(i, kPack) pack[i] = fast_exp(logits[i] - max) * per_exp - (i == in_pack ? scale : 0);
    if (per_cap > 0) {
      TRIREME_EACH(i, kPack) pack[i] *= slope_of_tanh(logits[i] * per_cap);
    }
    store(tensor, at, is_filler ? Pack{} : pack);
  }

  bool is_filler;
  int64_t target;
  float max;
  float scale;
  float per_exp;
  float per_cap;
};

template <class Form>
struct ToGradient {
  op::CrossEntropyBackward op;

  TRIREME_DEVICE void operator()(Spot at) const {
    const Bits bits = fetch(as<Form>(op.logits), at);
    RowGradient(op, at.row).replace(as<Form>(op.logits), at, bits);
  }
};

constexpr int64_t kMostKeptCols = 48 << 10;

// How many of a row's first logits wait in shared memory.
template <class Form>
constexpr int64_t kept_cols(int64_t cols) {
  return std::is_same_v<Form, BF16> ? smaller(kMostKeptCols, cols / kPack * kPack) : 0;
}

// A block takes a row, and goes through it twice. The start of it waits in shared memory, and the size of that leaves
// so few rows under way that their ends are still in L2. The second pass runs backwards, from what was read last.
template <class Form>
__global__ void __launch_bounds__(kMostThreads)
    summarise_and_differentiate(const __grid_constant__ op::CrossEntropyBackward op) {
  const int64_t row = blockIdx.x;
  const Form logits = as<Form>(op.logits);
  const int64_t kept_end = kept_cols<Form>(logits.cols);
  uint4* const kept = shared<uint4>() + kJoinBytes / sizeof(uint4);
  summarise_row<Form>({op.whole, op.logits, op.targets, op.first_id}, [&](int64_t col, const Bits& bits) {
    if (col < kept_end) kept[col / kPack] = {bits.words[0], bits.words[1], bits.words[2], bits.words[3]};
  });
  __syncthreads();

  const RowGradient gradient(op, row);
  const auto again = [&](Spot at) {
    if (at.count == 0 || at.col >= kept_end) return fetch(logits, at);
    const uint4 bits = kept[at.col / kPack];
    return Bits{{bits.x, bits.y, bits.z, bits.w}};
  };
  const int64_t step = int64_t{blockDim.x} * kPack;
  const int64_t packed = logits.cols / kPack * kPack;
  for (int64_t col = packed - (int64_t{threadIdx.x} + 1) * kPack; col >= 0; col -= 2 * step) {
    const Spot first{row, col, kPack};
    const Spot second{row, col - step, col >= step ? kPack : 0};
    const Bits of_first = again(first);
    const Bits of_second = again(second);
    gradient.replace(logits, first, of_first);
    gradient.replace(logits, second, of_second);
  }
  if (const Spot rest = spot(row, packed, logits.cols); thread_in_block() == 0)
    gradient.replace(op.logits, rest, fetch(op.logits, rest));
}

Tensor whole_packs_of(const Tensor& logits) { return logits.col_range(0, logits.cols / kPack * kPack); }

int threads_for(int64_t tasks) { return static_cast<int>(smaller<int64_t>(round_up(tasks, kLanes), kMostThreads)); }

// A thread has eight packs or more, so that joining the threads' results costs little.
int threads_for_row(const Tensor& logits) { return threads_for(divide_up(logits.cols, 8 * kPack)); }

}  // namespace

void launch(const op::SummariseLogits& op, const Queue& queue) {
  with_signature<Signature<BF16>>({{whole_packs_of(op.logits)}}, [&]<class Form>(Signature<Form>) {
    start(summarise<Form>, op.logits.rows, threads_for_row(op.logits), kJoinBytes, queue, op);
  });
}

void launch(const op::CrossEntropy& op, const Queue& queue) {
  start(join_summaries, 1, threads_for(op.whole.rows), kJoinBytes, queue, op);
}

void launch(const op::CrossEntropyBackward& op, const Queue& queue) {
  if (op.summarises) {
    return with_signature<Signature<BF16>>({{whole_packs_of(op.logits)}}, [&]<class Form>(Signature<Form>) {
      const auto bytes = static_cast<int>(kJoinBytes + kept_cols<Form>(op.logits.cols) * sizeof(uint16_t));
      start(summarise_and_differentiate<Form>, op.logits.rows, threads_for_row(op.logits), bytes, queue, op);
    });
  }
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
