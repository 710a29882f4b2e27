#include <cmath>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

using Summary = op::SummariseLogits;

}  // namespace

void run(const op::SummariseLogits& op) {
  for (int64_t n = 0; n < op.logits.rows; ++n) {
    int64_t leader = 0;
    for (int64_t c = 1; c < op.logits.cols; ++c) {
      if (get(op.logits, n, c) > get(op.logits, n, leader)) leader = c;
    }
    const double max = get(op.logits, n, leader);
    const int64_t target = index_at(op.targets, n) - op.first_id;
    set(op.summary, n, Summary::kMax, max);
    set(op.summary, n, Summary::kSumExp,
        sum_over(0, op.logits.cols, [&](int64_t c) { return std::exp(get(op.logits, n, c) - max); }));
    set(op.summary, n, Summary::kTargetLogit, target >= 0 && target < op.logits.cols ? get(op.logits, n, target) : 0);
    set(op.summary, n, Summary::kTargetLeads, target == leader ? 1 : 0);
  }
}

void run(const op::CrossEntropy& op) {
  const int64_t rows = op.whole.rows;
  const int64_t slices = op.summaries.rows / rows;
  for (int64_t n = 0; n < rows; ++n) {
    const auto of = [&](int64_t slice, int64_t column) { return get(op.summaries, slice * rows + n, column); };
    int64_t leader = 0;
    for (int64_t s = 1; s < slices; ++s) {
      if (of(s, Summary::kMax) > of(leader, Summary::kMax)) leader = s;
    }
    const double max = of(leader, Summary::kMax);
    const double sum =
        sum_over(0, slices, [&](int64_t s) { return of(s, Summary::kSumExp) * std::exp(of(s, Summary::kMax) - max); });
    const double target_logit = sum_over(0, slices, [&](int64_t s) { return of(s, Summary::kTargetLogit); });
    set(op.whole, n, Summary::kMax, max);
    set(op.whole, n, Summary::kSumExp, sum);
    set(op.whole, n, Summary::kTargetLogit, target_logit);
    set(op.whole, n, Summary::kTargetLeads, of(leader, Summary::kTargetLeads));
    if (op.log_probabilities)
      set(op.log_probabilities, 0, n, index_at(op.targets, n) < 0 ? 0 : target_logit - max - std::log(sum));
    if (index_at(op.targets, n) < 0) continue;
    add(op.totals, 0, op::CrossEntropy::kLoss,
        (max + std::log(sum) - target_logit) * (op.weights ? get(op.weights, 0, n) : 1));
    add(op.totals, 0, op::CrossEntropy::kCorrect, of(leader, Summary::kTargetLeads));
  }
}

void run(const op::CrossEntropyBackward& op) {
  if (op.summarises) run(op.summary());
  for_each_element(op.logits, [&](int64_t n, int64_t c) {
    const int64_t target = index_at(op.targets, n);
    const double share =
        std::exp(get(op.logits, n, c) - get(op.whole, n, Summary::kMax)) / get(op.whole, n, Summary::kSumExp);
    const double scale = op.scale * (op.weights ? get(op.weights, 0, n) : 1);
    const double slope = soft_cap_slope(get(op.logits, n, c), op.soft_cap);
    set(op.logits, n, c, target >= 0 ? (share - (op.first_id + c == target ? 1 : 0)) * scale * slope : 0);
  });
}

}  // namespace trireme::reference
