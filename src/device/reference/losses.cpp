#include <cmath>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

double log_sigmoid(double x) { return std::min(x, 0.0) - std::log1p(std::exp(-std::abs(x))); }

struct ClassTerm {
  double loss;
  double slope;
  bool is_predicted;
};

// How much the class counts in a single label's cross-entropy.
double weighted_label(const op::ClassLoss& op, int64_t n, int64_t c) {
  const double all = sum_over(0, op.labels.cols, [&](int64_t i) { return get(op.labels, n, i); });
  const double smoothed = std::lerp(get(op.labels, n, c), all / static_cast<double>(op.labels.cols), op.smoothing);
  return get(op.class_weights, 0, c) * smoothed;
}

ClassTerm term_of(const op::ClassLoss& op, int64_t n, int64_t c) {
  using enum op::ClassLoss::Form;
  const double logit = get(op.logits, n, c);
  const double label = get(op.labels, n, c);
  const auto classes = static_cast<double>(op.logits.cols);
  if (op.form == kRegression) return {std::pow(logit - label, 2) / classes, 2 * (logit - label) / classes, false};
  if (op.form == kMultiLabel) {
    return {-(label * log_sigmoid(logit) + (1 - label) * log_sigmoid(-logit)) / classes,
            (std::exp(log_sigmoid(logit)) - label) / classes, logit > 0};
  }
  const float* row = op.logits.row<float>(n);
  const int64_t leader = std::max_element(row, row + op.logits.cols) - row;
  const double max = row[leader];
  const double log_share =
      logit - max - std::log(sum_over(0, op.logits.cols, [&](int64_t i) { return std::exp(row[i] - max); }));
  if (!op.class_weights) return {-label * log_share, std::exp(log_share) - label, c == leader};
  const double mass = sum_over(0, op.labels.cols, [&](int64_t i) { return weighted_label(op, n, i); });
  return {-weighted_label(op, n, c) * log_share, mass * std::exp(log_share) - weighted_label(op, n, c), c == leader};
}

}  // namespace

void run(const op::PairLoss& op) {
  using Pair = op::PairLoss;
  for (int64_t p = 0; p < op.scores.rows; ++p) {
    const double chosen = get(op.scores, p, 0) - get(op.pairs, p, Pair::kChosenReference);
    const double rejected = get(op.scores, p, 1) - get(op.pairs, p, Pair::kRejectedReference);
    const bool is_ipo = op.form == Pair::Form::kIpo;
    const double of_chosen = is_ipo ? 1 / get(op.pairs, p, Pair::kChosenLength) : op.beta;
    const double of_rejected = is_ipo ? 1 / get(op.pairs, p, Pair::kRejectedLength) : op.beta;
    const double lead =
        of_chosen * chosen - of_rejected * rejected - (is_ipo ? 0.5 / op.beta : get(op.pairs, p, Pair::kMargin));
    add(op.totals, 0, 0, is_ipo ? lead * lead : -log_sigmoid(lead));
    add(op.totals, 0, 1, chosen > rejected ? 1 : 0);
    add(op.rewards, 0, 0, op.beta * chosen);
    add(op.rewards, 0, 1, op.beta * rejected);
    if (!op.d_scores) continue;
    const double slope = op.scale * (is_ipo ? 2 * lead : -std::exp(log_sigmoid(-lead)));
    set(op.d_scores, p, 0, slope * of_chosen);
    set(op.d_scores, p, 1, -slope * of_rejected);
  }
}

void run(const op::ClassLoss& op) {
  using Loss = op::ClassLoss;
  const bool counts = op.form != Loss::Form::kRegression;
  for (int64_t n = 0; n < op.logits.rows; ++n) {
    bool is_right = true;
    for (int64_t c = 0; c < op.logits.cols; ++c) {
      const ClassTerm term = term_of(op, n, c);
      const bool is_labelled = get(op.labels, n, c) > 0.5;
      add(op.totals, 0, 0, term.loss);
      if (op.d_logits) set(op.d_logits, n, c, op.scale * term.slope);
      if (!counts) add(op.totals, 0, 1, std::abs(term.slope) / 2);
      if (!counts) continue;
      add(op.counts, Loss::kTruePositives, c, term.is_predicted && is_labelled ? 1 : 0);
      add(op.counts, Loss::kPredicted, c, term.is_predicted ? 1 : 0);
      add(op.counts, Loss::kLabelled, c, is_labelled ? 1 : 0);
      is_right &= term.is_predicted == is_labelled;
    }
    if (counts && is_right) add(op.totals, 0, 1, 1);
  }
}

}  // namespace trireme::reference
