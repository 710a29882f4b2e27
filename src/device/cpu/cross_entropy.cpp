// Softmax cross-entropy, with its gradient written over the logits.

#include <algorithm>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace trireme::cpu::HWY_NAMESPACE {

using Summary = op::SummariseLogits;

HWY_INLINE float largest(const Row& row, int64_t first, int64_t last) {
  Vector max = splat(-kInfinity);
  for_chunks(first, last, [&](Chunk c) TRIREME_VECTOR { max = hn::Max(max, pad(c, row.load(c), -kInfinity)); });
  return max_of(max);
}

void summarise_rows(const op::SummariseLogits& op, int64_t first, int64_t last) {
  constexpr int64_t kRun = 1024;  // summed in fp32; beyond that a large term would swallow the small ones
  const int64_t ids = op.logits.cols;
  for (int64_t n = first; n < last; ++n) {
    const Row logits(op.logits, n);
    const int64_t target = op.targets.row<int32_t>(0)[n] - op.first_id;
    const bool in_slice = target >= 0 && target < ids;
    const float max_before = largest(logits, 0, in_slice ? target : 0);
    const float max = std::max(max_before, largest(logits, in_slice ? target : 0, ids));

    double sum = 0;
    for (int64_t start = 0; start < ids; start += kRun) {
      Vector run = splat(0);
      for_chunks(start, std::min(ids, start + kRun), [&](Chunk c) TRIREME_VECTOR {
        run = hn::Add(run, pad(c, exp_of(hn::Sub(logits.load(c), splat(max))), 0));
      });
      sum += sum_of(run);
    }

    auto* summary = op.summary.row<float>(n);
    summary[Summary::kMax] = max;
    summary[Summary::kSumExp] = static_cast<float>(sum);
    summary[Summary::kTargetLogit] = in_slice ? logits.get(target) : 0;
    summary[Summary::kTargetLeads] = in_slice && logits.get(target) == max && max_before < max ? 1 : 0;
  }
}

void gradient_rows(const op::CrossEntropyBackward& op, int64_t first, int64_t last) {
  const bool capped = op.soft_cap > 0;
  const Vector per_cap = splat(capped ? 1 / op.soft_cap : 0);
  const auto slope_at = [&](Vector logit) TRIREME_VECTOR { return slope_of_tanh(hn::Mul(logit, per_cap)); };
  for (int64_t n = first; n < last; ++n) {
    if (op.summarises) summarise_rows(op.summary(), n, n + 1);
    const Row logits(op.logits, n);
    const auto* whole = op.whole.row<float>(n);
    const int64_t target = op.targets.row<int32_t>(0)[n];
    const float scale = target < 0 ? 0 : op.scale * (op.weights ? op.weights.row<float>(0)[n] : 1);
    const Vector max = splat(whole[Summary::kMax]);
    const Vector factor = splat(scale / whole[Summary::kSumExp]);
    for_chunks(0, op.logits.cols, [&](Chunk c) TRIREME_VECTOR {
      const Vector logit = logits.load(c);
      const Vector gradient = hn::Mul(exp_of(hn::Sub(logit, max)), factor);
      logits.store(c, capped ? hn::Mul(gradient, slope_at(logit)) : gradient);
    });

    // From the summary and not from what was just stored, so that it is rounded once.
    if (target < op.first_id || target >= op.first_id + op.logits.cols) continue;
    const float share = std::exp(whole[Summary::kTargetLogit] - whole[Summary::kMax]) / whole[Summary::kSumExp];
    logits.set(target - op.first_id, (share - 1) * scale * hn::GetLane(slope_at(splat(whole[Summary::kTargetLogit]))));
  }
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(summarise_rows);
HWY_EXPORT(gradient_rows);

void run(const op::SummariseLogits& op) {
  parallel_for(op.logits.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(summarise_rows)(op, first, last);
  });
}

void run(const op::CrossEntropy& op) {
  using Summary = op::SummariseLogits;
  auto* totals = op.totals.row<double>(0);
  for (int64_t n = 0; n < op.whole.rows; ++n) {
    const auto* leader = op.summaries.row<float>(n);
    for (int64_t r = n; r < op.summaries.rows; r += op.whole.rows) {
      if (op.summaries.row<float>(r)[Summary::kMax] > leader[Summary::kMax]) leader = op.summaries.row<float>(r);
    }
    double sum = 0;
    float target_logit = 0;
    for (int64_t r = n; r < op.summaries.rows; r += op.whole.rows) {
      const auto* slice = op.summaries.row<float>(r);
      sum += slice[Summary::kSumExp] * std::exp(slice[Summary::kMax] - leader[Summary::kMax]);
      target_logit += slice[Summary::kTargetLogit];
    }

    auto* whole = op.whole.row<float>(n);
    std::copy_n(leader, Summary::kColumns, whole);
    whole[Summary::kSumExp] = static_cast<float>(sum);
    whole[Summary::kTargetLogit] = target_logit;
    const bool is_filler = op.targets.row<int32_t>(0)[n] < 0;
    const double loss = is_filler ? 0 : leader[Summary::kMax] + std::log(sum) - target_logit;
    if (op.log_probabilities) op.log_probabilities.row<float>(0)[n] = static_cast<float>(-loss);
    if (is_filler) continue;
    const float weight = op.weights ? op.weights.row<float>(0)[n] : 1;
    totals[op::CrossEntropy::kLoss] += loss * weight;
    totals[op::CrossEntropy::kCorrect] += leader[Summary::kTargetLeads];
  }
}

void run(const op::CrossEntropyBackward& op) {
  parallel_for(op.logits.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(gradient_rows)(op, first, last);
  });
}

}  // namespace trireme::cpu
#endif
