// The losses of whole texts, which are a few numbers each.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/cpu/kernels.h"
#include "device/cpu/scalars.h"

namespace trireme::cpu {
namespace {

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

void score_text(const op::ClassLoss& op, int64_t n) {
  using enum op::ClassLoss::Form;
  const std::span<const float> logits(op.logits.row<float>(n), op.logits.cols);
  const float* labels = op.labels.row<float>(n);
  const int64_t leader = std::ranges::max_element(logits) - logits.begin();
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - logits[leader]);
  const float log_sum = logits[leader] + static_cast<float>(std::log(sum));
  const float share = op.form == kSingleLabel ? 1 : 1 / static_cast<float>(logits.size());

  const float spread =
      op.smoothing * std::accumulate(labels, labels + op.labels.cols, 0.0F) / static_cast<float>(logits.size());
  const auto wanted = [&](int64_t c) {
    return op.class_weights ? get(op.class_weights, 0, c) * ((1 - op.smoothing) * labels[c] + spread) : labels[c];
  };
  float mass = op.class_weights ? 0 : 1;
  for (int64_t c = 0; c < op.class_weights.cols; ++c) mass += wanted(c);
  auto* totals = op.totals.row<double>(0);
  bool is_right = true;
  for (int64_t c = 0; c < std::ssize(logits); ++c) {
    const float x = logits[c];
    const float label = wanted(c);
    const float error =
        (op.form == kSingleLabel ? mass * std::exp(x - log_sum) : (op.form == kMultiLabel ? sigmoid(x) : x)) - label;
    if (op.d_logits) set(op.d_logits, n, c, op.scale * share * error * (op.form == kRegression ? 2.0F : 1.0F));
    if (op.form == kRegression) {
      totals[0] += share * error * error;
      totals[1] += share * std::abs(error);
      continue;
    }
    totals[0] += op.form == kSingleLabel ? label * (log_sum - x) : share * (softplus(x) - label * x);
    const bool is_predicted = op.form == kSingleLabel ? c == leader : x > 0;
    const bool is_labelled = labels[c] > 0.5F;
    op.counts.row<double>(op::ClassLoss::kTruePositives)[c] += is_predicted && is_labelled ? 1 : 0;
    op.counts.row<double>(op::ClassLoss::kPredicted)[c] += is_predicted ? 1 : 0;
    op.counts.row<double>(op::ClassLoss::kLabelled)[c] += is_labelled ? 1 : 0;
    is_right &= is_predicted == is_labelled;
  }
  if (op.form != kRegression && is_right) ++totals[1];
}

}  // namespace

void run(const op::PairLoss& op) {
  using Pair = op::PairLoss;
  const bool is_ipo = op.form == Pair::Form::kIpo;
  for (int64_t p = 0; p < op.scores.rows; ++p) {
    const float* pair = op.pairs.row<float>(p);
    const float chosen = get(op.scores, p, 0) - pair[Pair::kChosenReference];
    const float rejected = get(op.scores, p, 1) - pair[Pair::kRejectedReference];
    const float of_chosen = is_ipo ? 1 / pair[Pair::kChosenLength] : op.beta;
    const float of_rejected = is_ipo ? 1 / pair[Pair::kRejectedLength] : op.beta;
    const float lead = of_chosen * chosen - of_rejected * rejected - (is_ipo ? 0.5F / op.beta : pair[Pair::kMargin]);
    op.totals.row<double>(0)[0] += is_ipo ? lead * lead : softplus(-lead);
    op.totals.row<double>(0)[1] += chosen > rejected ? 1 : 0;
    op.rewards.row<double>(0)[0] += op.beta * chosen;
    op.rewards.row<double>(0)[1] += op.beta * rejected;
    if (!op.d_scores) continue;
    const float slope = op.scale * (is_ipo ? 2 * lead : -sigmoid(-lead));
    set(op.d_scores, p, 0, slope * of_chosen);
    set(op.d_scores, p, 1, -slope * of_rejected);
  }
}

void run(const op::ClassLoss& op) {
  for (int64_t n = 0; n < op.logits.rows; ++n) score_text(op, n);
}

}  // namespace trireme::cpu
