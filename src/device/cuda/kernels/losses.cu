// The losses of whole texts. They are a few numbers each, so one block takes them all.

#include "device/cuda/kernels/pack.cuh"

namespace trireme::cuda::kernels {
namespace {

TRIREME_DEVICE float logistic(float x) { return 1 / (1 + expf(-x)); }
TRIREME_DEVICE float log_one_plus_exp(float x) { return larger(x, 0.0F) + log1pf(expf(-fabsf(x))); }

// All threads call it.
TRIREME_DEVICE void add_to_total(const Tensor& totals, int col, double term) {
  const double sum = across_block<Sum>(term);
  if (thread_in_block() == 0) global<double>(totals.address)[col] += sum;
}

__global__ void __launch_bounds__(kThreads) score_pairs(const __grid_constant__ op::PairLoss op) {
  using Pair = op::PairLoss;
  const bool is_ipo = op.form == Pair::Form::kIpo;
  double loss = 0;
  double right = 0;
  double chosen_sum = 0;
  double rejected_sum = 0;
  for (int64_t p = thread_in_block(); p < op.scores.rows; p += blockDim.x) {
    const float chosen = float_at(op.scores, p, 0) - float_at(op.pairs, p, Pair::kChosenReference);
    const float rejected = float_at(op.scores, p, 1) - float_at(op.pairs, p, Pair::kRejectedReference);
    const float of_chosen = is_ipo ? 1 / float_at(op.pairs, p, Pair::kChosenLength) : op.beta;
    const float of_rejected = is_ipo ? 1 / float_at(op.pairs, p, Pair::kRejectedLength) : op.beta;
    const float lead =
        of_chosen * chosen - of_rejected * rejected - (is_ipo ? 0.5F / op.beta : float_at(op.pairs, p, Pair::kMargin));
    loss += is_ipo ? lead * lead : log_one_plus_exp(-lead);
    right += chosen > rejected ? 1 : 0;
    chosen_sum += op.beta * chosen;
    rejected_sum += op.beta * rejected;
    if (!given(op.d_scores)) continue;
    const float slope = op.scale * (is_ipo ? 2 * lead : -logistic(-lead));
    set_element(op.d_scores, p, 0, slope * of_chosen);
    set_element(op.d_scores, p, 1, -slope * of_rejected);
  }
  add_to_total(op.totals, 0, loss);
  add_to_total(op.totals, 1, right);
  add_to_total(op.rewards, 0, chosen_sum);
  add_to_total(op.rewards, 1, rejected_sum);
}

// How much the class counts in the loss, if the text's labels add up to `all`.
TRIREME_DEVICE float weighted_label(const op::ClassLoss& op, int64_t n, int c, float all) {
  const float label = float_at(op.labels, n, c);
  if (!given(op.class_weights)) return label;
  return float_at(op.class_weights, 0, c) * (label + op.smoothing * (all / static_cast<float>(op.labels.cols) - label));
}

// All threads call it.
template <class Term>
TRIREME_DEVICE float sum_over_classes(const op::ClassLoss& op, const Term& term) {
  float sum = 0;
  for (int c = thread_in_block(); c < op.labels.cols; c += static_cast<int>(blockDim.x)) sum += term(c);
  return across_block<Sum>(sum);
}

// A thread takes the same classes of every text, so it alone adds to their counts.
__global__ void __launch_bounds__(kThreads) score_classes(const __grid_constant__ op::ClassLoss op) {
  using Loss = op::ClassLoss;
  const bool is_single = op.form == Loss::Form::kSingleLabel;
  const bool is_regression = op.form == Loss::Form::kRegression;
  const auto classes = static_cast<int>(op.logits.cols);
  const auto step = static_cast<int>(blockDim.x);
  const float share = is_single ? 1 : 1 / static_cast<float>(classes);
  double loss = 0;
  double right = 0;
  for (int64_t n = 0; n < op.logits.rows; ++n) {
    float max = -kInfinity;
    for (int c = thread_in_block(); c < classes; c += step) max = fmaxf(max, float_at(op.logits, n, c));
    max = across_block<Max>(max);
    float sum = 0;
    float minus_leader = -kInfinity;
    for (int c = thread_in_block(); c < classes; c += step) {
      sum += expf(float_at(op.logits, n, c) - max);
      if (float_at(op.logits, n, c) == max) minus_leader = fmaxf(minus_leader, -static_cast<float>(c));
    }
    const float log_sum = max + logf(across_block<Sum>(sum));
    minus_leader = across_block<Max>(minus_leader);

    const bool is_weighted = given(op.class_weights);
    const float all = is_weighted ? sum_over_classes(op, [&](int c) { return float_at(op.labels, n, c); }) : 1;
    const float mass = is_weighted ? sum_over_classes(op, [&](int c) { return weighted_label(op, n, c, all); }) : 1;
    float wrong = 0;
    for (int c = thread_in_block(); c < classes; c += step) {
      const float x = float_at(op.logits, n, c);
      const float label = weighted_label(op, n, c, all);
      const float error = (is_single ? mass * expf(x - log_sum) : (is_regression ? x : logistic(x))) - label;
      if (given(op.d_logits)) set_element(op.d_logits, n, c, op.scale * share * error * (is_regression ? 2.0F : 1.0F));
      if (is_regression) {
        loss += share * error * error;
        right += share * fabsf(error);
        continue;
      }
      loss += is_single ? label * (log_sum - x) : share * (log_one_plus_exp(x) - label * x);
      const bool is_predicted = is_single ? -static_cast<float>(c) == minus_leader : x > 0;
      const bool is_labelled = float_at(op.labels, n, c) > 0.5F;
      double* counts = global<double>(op.counts.address) + c;
      if (is_predicted && is_labelled) ++counts[Loss::kTruePositives * op.counts.stride];
      if (is_predicted) ++counts[Loss::kPredicted * op.counts.stride];
      if (is_labelled) ++counts[Loss::kLabelled * op.counts.stride];
      if (is_predicted != is_labelled) wrong = 1;
    }
    if (across_block<Max>(wrong) == 0 && !is_regression && thread_in_block() == 0) ++right;
  }
  add_to_total(op.totals, 0, loss);
  add_to_total(op.totals, 1, right);
}

int threads_for_losses(int64_t tasks) { return static_cast<int>(smaller<int64_t>(round_up(tasks, kLanes), kThreads)); }

}  // namespace

void launch(const op::PairLoss& op, const Queue& queue) {
  start(score_pairs, 1, threads_for_losses(op.scores.rows), kJoinBytes, queue, op);
}

void launch(const op::ClassLoss& op, const Queue& queue) {
  start(score_classes, 1, threads_for_losses(op.logits.cols), kJoinBytes, queue, op);
}

}  // namespace trireme::cuda::kernels
