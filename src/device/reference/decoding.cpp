#include <cmath>
#include <functional>
#include <vector>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

void attend_from_cache(const op::CachedAttention& op, int64_t n, int64_t head) {
  const auto text = *op.runs.row<op::CachedAttention::Text>(n);
  const int64_t size = op.head_size;
  const int64_t key_col = head / (op.heads() / op.kv_heads()) * size;
  const int64_t first = text.own_rows > 0 ? text.first_seen(op.window) : text.length();
  std::vector<double> scores;
  for (int64_t s = first; s < text.length(); ++s) {
    double score = op.score_scale() * dot_product(Line::along_row(op.q, n, head * size),
                                                  Line::along_row(op.cache, text.row_of(s), key_col), size);
    if (op.soft_cap > 0) score = op.soft_cap * std::tanh(score / op.soft_cap);
    if (op.slopes) score -= get(op.slopes, 0, head) * static_cast<double>(text.length() - 1 - s);
    scores.push_back(score);
  }
  const int64_t count = std::ssize(scores);
  const double max = count > 0 ? std::ranges::max(scores) : 0;
  const double log_sum =
      count > 0 ? max + std::log(sum_over(0, count, [&](int64_t s) { return std::exp(scores[s] - max); })) : 0;
  set(op.log_sum_exp, n, head, log_sum);
  for (double& score : scores) score = std::exp(score - log_sum);
  for (int64_t d = 0; d < size; ++d) {
    set(op.out, n, head * size + d, sum_over(0, count, [&](int64_t s) {
          return scores[s] * get(op.cache, text.row_of(first + s), op.kv.cols / 2 + key_col + d);
        }));
  }
}

int64_t draw_token(const op::DrawTokens& op, int64_t n) {
  std::vector<double> logits(op.logits.cols);
  for (int64_t id = 0; id < op.logits.cols; ++id) logits[id] = get(op.logits, n, id);
  if (!std::ranges::all_of(logits, [](double logit) { return std::isfinite(logit); }))
    return op::DrawTokens::kNotFinite;
  int64_t best = std::ranges::max_element(logits) - logits.begin();
  if (op.temperature == 0) return best;

  std::vector<double> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  const auto weight_of = [&](double logit) { return std::exp((logit - sorted.front()) / op.temperature); };
  double left = op.top_p * sum_over(0, op.logits.cols, [&](int64_t i) { return weight_of(sorted[i]); });
  size_t last = 0;
  for (; last + 1 < sorted.size() && (op.top_p == 1 || left > weight_of(sorted[last])); ++last)
    left -= weight_of(sorted[last]);
  const auto lead_of = [&](int64_t id) {
    return weight_of(logits[id]) / -std::log1p(-double{op::DrawTokens::uniform(op.keys.row<int32_t>(0)[n], id)});
  };
  for (int64_t id = 0; id < op.logits.cols; ++id) {
    if (logits[id] >= sorted[last] && lead_of(id) > lead_of(best)) best = id;
  }
  return best;
}

}  // namespace

void run(const op::CachedAttention& op) {
  for (int64_t n = 0; n < op.q.rows; ++n) {
    const auto text = *op.runs.row<op::CachedAttention::Text>(n);
    if (text.own_rows > 0) run(op::Copy{op.cache.row_range(text.row_of(text.length() - 1), 1), op.kv.row_range(n, 1)});
    for (int64_t head = 0; head < op.heads(); ++head) attend_from_cache(op, n, head);
  }
}

void run(const op::DrawTokens& op) {
  for (int64_t n = 0; n < op.logits.rows; ++n) op.ids.row<int32_t>(0)[n] = static_cast<int32_t>(draw_token(op, n));
}

}  // namespace trireme::reference
