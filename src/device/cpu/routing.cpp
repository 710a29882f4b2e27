// Choosing experts, and sorting the choices.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "base/threads.h"
#include "device/cpu/kernels.h"
#include "device/cpu/scalars.h"
#include "device/cpu/tiles.h"

namespace trireme::cpu {
namespace {

using PerExpert = std::array<float, op::Route::kMostExperts>;

// Keeps the best so far in order, as an insertion sort does. A NaN leads, so that it reaches the weights.
void choose(std::span<int32_t> chosen, std::span<const float> logits) {
  std::array<float, op::Route::kMostChosen> best{};
  for (size_t e = 0; e < logits.size(); ++e) {
    const float logit = std::isnan(logits[e]) ? std::numeric_limits<float>::infinity() : logits[e];
    size_t place = std::min(e, chosen.size());
    if (place == chosen.size() && logit <= best[--place]) continue;
    for (; place > 0 && logit > best[place - 1]; --place) {
      best[place] = best[place - 1];
      chosen[place] = chosen[place - 1];
    }
    best[place] = logit;
    chosen[place] = static_cast<int32_t>(e);
  }
}

// One token's probabilities, once its experts are chosen.
struct Softmax {
  Softmax(const op::Route& op, int64_t t) : chosen(op.choices.row<int32_t>(t), op.choices.cols) {
    const float* logits = op.logits.row<float>(t);
    float sum = 0;
    for (int64_t e = 0; e < op.logits.cols; ++e)
      sum += p[e] = std::exp(op.logit_scale * (logits[e] - logits[chosen[0]]));
    for (int64_t e = 0; e < op.logits.cols; ++e) p[e] /= sum;
    if (!op.renormalise) return;
    normaliser = 0;
    for (const int32_t e : chosen) normaliser += p[e];
  }

  std::span<const int32_t> chosen;
  PerExpert p;
  float normaliser = 1;
};

float scale_of(const op::Route& op, int32_t expert) { return op.expert_scale ? get(op.expert_scale, 0, expert) : 1; }

void clear_row(const Tensor& t, int64_t row) {
  if (row < t.rows) mix({.out = t.row_range(row, 1)});
}

void route(const op::Route& op, int64_t t) {
  const int64_t experts = op.logits.cols;
  const std::span<int32_t> choices(op.choices.row<int32_t>(t), op.choices.cols);
  clear_row(op.spread, t);
  if (t >= op.tokens) {
    std::ranges::fill(choices, -1);
    return clear_row(op.weights, t);
  }
  choose(choices, std::span(op.logits.row<float>(t), experts));
  const Softmax softmax(op, t);
  for (int64_t j = 0; const int32_t e : choices) {
    const float weight = softmax.p[e] / softmax.normaliser * scale_of(op, e);
    op.weights.row<float>(t)[j++] = weight;
    if (op.spread) set(op.spread, t, e, weight);
    add(op.usage, t, e, 1);
  }
  for (int64_t e = 0; op.usage && e < experts; ++e) op.usage.row<float>(t)[experts + e] += softmax.p[e];
}

void route_backward(const op::RouteBackward& op, int64_t t) {
  const op::Route& forward = op.forward;
  const int64_t experts = forward.logits.cols;
  clear_row(op.scale_terms, t);
  if (t >= forward.tokens) return clear_row(op.d_logits, t);
  const Softmax softmax(forward, t);
  const PerExpert& p = softmax.p;

  PerExpert d_logits;
  float expected = 0;
  for (int64_t e = 0; e < experts; ++e)
    expected += d_logits[e] = op.d_probabilities ? p[e] * get(op.d_probabilities, t, e) : 0;
  float of_chosen = 0;
  for (int64_t j = 0; const int32_t e : softmax.chosen) {
    const float term =
        (get(op.d_weights, t, j++) + (op.d_spread ? get(op.d_spread, t, e) : 0)) * p[e] / softmax.normaliser;
    add(op.scale_terms, t, e, term);
    d_logits[e] += term * scale_of(forward, e);
    of_chosen += term * scale_of(forward, e);
  }
  // Renormalised weights are a softmax of the chosen logits alone.
  for (const int32_t e : softmax.chosen) d_logits[e] -= forward.renormalise ? of_chosen * p[e] / softmax.normaliser : 0;
  if (!forward.renormalise) expected += of_chosen;
  for (int64_t e = 0; e < experts; ++e) set(op.d_logits, t, e, forward.logit_scale * (d_logits[e] - p[e] * expected));
}

}  // namespace

void run(const op::Route& op) {
  parallel_for(op.choices.rows, 16, [&](int64_t first, int64_t last) {
    for (int64_t t = first; t < last; ++t) route(op, t);
  });
}

void run(const op::RouteBackward& op) {
  parallel_for(op.d_logits.rows, 16, [&](int64_t first, int64_t last) {
    for (int64_t t = first; t < last; ++t) route_backward(op, t);
  });
}

void run(const op::BalanceLoss& op) {
  const int64_t experts = op.d_probabilities.cols;
  const int32_t* starts = op.sample_starts.row<int32_t>(0);
  for (int64_t sample = 0; sample + 1 < op.sample_starts.cols; ++sample) {
    std::array<double, 2 * op::Route::kMostExperts> sums{};
    for (int64_t t = starts[sample]; t < starts[sample + 1]; ++t) {
      for (int64_t col = 0; col < 2 * experts; ++col) sums[col] += op.usage.row<float>(t)[col];
    }
    const double per_pair = 1 / std::pow(starts[sample + 1] - starts[sample], 2);
    for (int64_t e = 0; e < experts; ++e)
      *op.total.row<double>(0) += op.loss_scale * per_pair * sums[e] * sums[experts + e];
    for (int64_t t = starts[sample]; t < starts[sample + 1]; ++t) {
      for (int64_t e = 0; e < experts; ++e)
        op.d_probabilities.row<float>(t)[e] = static_cast<float>(op.gradient_scale * per_pair * sums[e]);
    }
  }
}

// A counting sort, on one thread: it is a few operations for each row that the experts multiply.
void run(const op::SortByExpert& op) {
  const int64_t experts = op.starts.cols - 1;
  const std::span<const int32_t> choices(op.choices.row<int32_t>(0), op.choices.size());
  const auto is_here = [&](int32_t choice) { return choice >= op.first_expert && choice < op.first_expert + experts; };
  std::array<int32_t, op::Route::kMostExperts> next{};
  for (const int32_t choice : choices) {
    if (is_here(choice)) ++next[choice - op.first_expert];
  }
  auto* starts = op.starts.row<int32_t>(0);
  starts[0] = 0;
  for (int64_t e = 0; e < experts; ++e) {
    if (op.load) op.load.row<double>(0)[e] += next[e];
    starts[e + 1] = starts[e] + next[e];
    next[e] = starts[e];
  }
  for (int32_t slot = 0; slot < std::ssize(choices); ++slot) {
    const int32_t row = is_here(choices[slot]) ? next[choices[slot] - op.first_expert]++ : -1;
    op.rows.row<int32_t>(0)[slot] = row;
    if (row < 0) continue;
    op.slots.row<int32_t>(0)[row] = slot;
    op.tokens.row<int32_t>(0)[row] = slot / static_cast<int32_t>(op.choices.cols);
  }
}

}  // namespace trireme::cpu
