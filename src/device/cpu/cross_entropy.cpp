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

HWY_INLINE float largest(const Row& row, int64_t first, int64_t last) {
  Vector max = splat(-kInfinity);
  for_chunks(first, last, [&](Chunk c) TRIREME_VECTOR { max = hn::Max(max, pad(c, row.load(c), -kInfinity)); });
  return max_of(max);
}

void summarise_rows(const op::SummariseLogits& op, int64_t first, int64_t last) {
  using Summary = op::SummariseLogits;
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

// logits = (softmax - one_hot(target)) * scale, where the whole row has this `max` and `sum` of exponentials.
void write_gradient(const Tensor& row, int64_t target, float max, double sum, float scale) {
  const Row logits(row, 0);
  const bool in_slice = target >= 0 && target < row.cols;
  const double target_share = in_slice ? std::exp(double{logits.get(target)} - max) / sum : 0;
  const Vector factor = splat(static_cast<float>(scale / sum));
  for_chunks(0, row.cols, [&](Chunk c) TRIREME_VECTOR {
    logits.store(c, hn::Mul(exp_of(hn::Sub(logits.load(c), splat(max))), factor));
  });
  if (in_slice) logits.set(target, static_cast<float>((target_share - 1) * scale));
}

}  // namespace trireme::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trireme::cpu {

HWY_EXPORT(summarise_rows);
HWY_EXPORT(write_gradient);

namespace {

// A row's summaries, joined over the slices of the vocabulary.
struct WholeRow {
  float max = 0;
  double sum = 0;
  double target_logit = 0;
  float target_leads = 0;

  WholeRow(const op::CrossEntropy& op, int64_t n) {
    using Summary = op::SummariseLogits;
    for (int64_t r = n; r < op.summaries.rows; r += op.logits.rows) {
      const auto* slice = op.summaries.row<float>(r);
      if (r == n || slice[Summary::kMax] > max) {
        max = slice[Summary::kMax];
        target_leads = slice[Summary::kTargetLeads];
      }
    }
    for (int64_t r = n; r < op.summaries.rows; r += op.logits.rows) {
      const auto* slice = op.summaries.row<float>(r);
      sum += slice[Summary::kSumExp] * std::exp(double{slice[Summary::kMax]} - max);
      target_logit += slice[Summary::kTargetLogit];
    }
  }
};

}  // namespace

void run(const op::SummariseLogits& op) {
  parallel_for(op.logits.rows, 1, [&](int64_t first, int64_t last) {
    HWY_DYNAMIC_DISPATCH(summarise_rows)(op, first, last);
  });
}

void run(const op::CrossEntropy& op) {
  const auto* targets = op.targets.row<int32_t>(0);
  auto* totals = op.totals.row<double>(0);
  for (int64_t n = 0; n < op.logits.rows; ++n) {
    if (targets[n] < 0) continue;
    const WholeRow row(op, n);
    totals[op::CrossEntropy::kLoss] += row.max + std::log(row.sum) - row.target_logit;
    totals[op::CrossEntropy::kCorrect] += row.target_leads;
  }
  if (op.gradient_scale == 0) return;

  parallel_for(op.logits.rows, 1, [&](int64_t first, int64_t last) {
    const auto write = HWY_DYNAMIC_DISPATCH(write_gradient);
    for (int64_t n = first; n < last; ++n) {
      const WholeRow row(op, n);
      write(op.logits.row_range(n, 1), targets[n] - op.first_id, row.max, row.sum,
            targets[n] < 0 ? 0 : op.gradient_scale);
    }
  });
}

}  // namespace trireme::cpu
#endif
