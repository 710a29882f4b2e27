#include "step/score.h"

#include <algorithm>
#include <cmath>

namespace trireme {
namespace {

// The mean of the classes' F1, over those that were predicted or labelled, as scikit-learn's "macro" takes it.
double macro_f1(const std::vector<double>& counts) {
  using Loss = op::ClassLoss;
  const size_t classes = counts.size() / Loss::kCounts;
  double sum = 0;
  double seen = 0;
  for (size_t c = 0; c < classes; ++c) {
    const double both = counts[Loss::kPredicted * classes + c] + counts[Loss::kLabelled * classes + c];
    if (both == 0) continue;
    sum += 2 * counts[Loss::kTruePositives * classes + c] / both;
    ++seen;
  }
  return seen > 0 ? sum / seen : 0;
}

}  // namespace

void Score::operator+=(const Score& more) {
  loss_sum += more.loss_sum;
  correct += more.correct;
  targets += more.targets;
  auxiliary.loss_weight = std::max(auxiliary.loss_weight, more.auxiliary.loss_weight);
  for (const auto sum : {&Auxiliary::loss_sum, &Auxiliary::weights, &Auxiliary::correct, &Auxiliary::samples})
    auxiliary.*sum += more.auxiliary.*sum;
  sums.resize(std::max(sums.size(), more.sums.size()));
  for (size_t i = 0; i < more.sums.size(); ++i) sums[i] += more.sums[i];
}

std::vector<Metric> metrics_of(const ObjectiveSettings& objective, const Score& score) {
  if (score.targets == 0 || objective.name == ObjectiveSettings::Name::kGrpo) return {};
  if (objective.takes_pairs()) {
    const double chosen = score.sums[0] / static_cast<double>(score.targets);
    const double rejected = score.sums[1] / static_cast<double>(score.targets);
    return {{"accuracy", "ranked right", score.accuracy(), true},
            {"margin", "margin", chosen - rejected},
            {"reward_chosen", "chosen", chosen},
            {"reward_rejected", "rejected", rejected}};
  }
  if (const Score::Auxiliary& order = score.auxiliary; order.samples > 0) {
    return {{"token_loss", "token loss", score.head_loss()},
            {"order_loss", "order loss", order.loss()},
            {"accuracy", "token accuracy", score.accuracy(), true},
            {"order_accuracy", "order accuracy", order.correct / order.samples, true}};
  }
  if (!objective.has_classifier())
    return {{"perplexity", "perplexity", std::exp(score.loss())},
            {"accuracy", "token accuracy", score.accuracy(), true}};
  if (objective.class_form == op::ClassLoss::Form::kRegression)
    return {{"mean_absolute_error", "mean absolute error", score.accuracy()}};
  return {{"accuracy", "accuracy", score.accuracy(), true}, {"f1", "F1", macro_f1(score.sums)}};
}

std::string_view term_of(const ObjectiveSettings& objective) {
  return objective.takes_pairs() ? "pair" : (objective.has_classifier() ? "text" : "target");
}

}  // namespace trireme
