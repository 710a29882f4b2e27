#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

std::vector<double> probabilities_of(const op::Route& op, int64_t t) {
  std::vector<double> p(op.logits.cols);
  for (int64_t e = 0; e < op.logits.cols; ++e) p[e] = op.logit_scale * get(op.logits, t, e);
  const double max = std::ranges::max(p);
  const double sum = sum_over(0, op.logits.cols, [&](int64_t e) { return p[e] = std::exp(p[e] - max); });
  for (double& each : p) each /= sum;
  return p;
}

// What the chosen probabilities are divided by.
double normaliser_of(const op::Route& op, int64_t t, const std::vector<double>& p) {
  return op.renormalise ? sum_over(0, op.choices.cols, [&](int64_t j) { return p[op.choices.row<int32_t>(t)[j]]; }) : 1;
}

double scale_of(const op::Route& op, int64_t expert) { return op.expert_scale ? get(op.expert_scale, 0, expert) : 1; }

int64_t row_of(const op::SortedRows& rows, int64_t row) { return rows.tokens ? index_at(rows.tokens, row) : row; }

template <class Term>
double sum_over_rows(const op::ExpertGroups& groups, int64_t expert, Term term) {
  return sum_over(index_at(groups.starts, expert), index_at(groups.starts, expert + 1), term);
}

}  // namespace

void run(const op::Route& op) {
  std::fill_n(op.choices.row<int32_t>(0), op.choices.size(), -1);
  run(op::Zero{op.weights});
  if (op.spread) run(op::Zero{op.spread});
  const int64_t experts = op.logits.cols;
  std::vector<int32_t> order(experts);
  for (int64_t t = 0; t < op.tokens; ++t) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int32_t e) {
      return std::isnan(get(op.logits, t, e)) ? HUGE_VAL : get(op.logits, t, e);
    });
    std::copy_n(order.begin(), op.choices.cols, op.choices.row<int32_t>(t));
    const std::vector<double> p = probabilities_of(op, t);
    for (int64_t j = 0; j < op.choices.cols; ++j) {
      const double weight = p[order[j]] / normaliser_of(op, t, p) * scale_of(op, order[j]);
      set(op.weights, t, j, weight);
      if (op.spread) set(op.spread, t, order[j], weight);
      if (op.usage) add(op.usage, t, order[j], 1);
    }
    for (int64_t e = 0; op.usage && e < experts; ++e) add(op.usage, t, experts + e, p[e]);
  }
}

void run(const op::RouteBackward& op) {
  const op::Route& forward = op.forward;
  run(op::Zero{op.d_logits});
  if (op.scale_terms) run(op::Zero{op.scale_terms});
  for (int64_t t = 0; t < forward.tokens; ++t) {
    const std::vector<double> p = probabilities_of(forward, t);
    const double normaliser = normaliser_of(forward, t, p);
    const std::span<const int32_t> chosen(forward.choices.row<int32_t>(t), forward.choices.cols);
    std::vector<double> d_p(p.size());
    double d_normaliser = 0;
    for (int64_t j = 0; const int32_t e : chosen) {
      const double d_weight = get(op.d_weights, t, j++) + (op.d_spread ? get(op.d_spread, t, e) : 0);
      if (op.scale_terms) set(op.scale_terms, t, e, d_weight * p[e] / normaliser);
      d_p[e] = d_weight * scale_of(forward, e) / normaliser;
      d_normaliser -= d_p[e] * p[e] / normaliser;
    }
    for (const int32_t e : chosen) d_p[e] += forward.renormalise ? d_normaliser : 0;
    for (int64_t e = 0; op.d_probabilities && e < std::ssize(p); ++e) d_p[e] += get(op.d_probabilities, t, e);
    const double expected = std::inner_product(p.begin(), p.end(), d_p.begin(), 0.0);
    for (int64_t e = 0; e < std::ssize(p); ++e)
      set(op.d_logits, t, e, forward.logit_scale * p[e] * (d_p[e] - expected));
  }
}

void run(const op::BalanceLoss& op) {
  const int64_t experts = op.d_probabilities.cols;
  for (int64_t task = 0; task < (op.sample_starts.cols - 1) * experts; ++task) {
    const int64_t e = task % experts;
    const int64_t first = index_at(op.sample_starts, task / experts);
    const int64_t last = index_at(op.sample_starts, task / experts + 1);
    const auto length = static_cast<double>(last - first);
    const auto mean_of = [&](int64_t col) {
      return sum_over(first, last, [&](int64_t t) { return get(op.usage, t, col); }) / length;
    };
    const double share = mean_of(e);
    add(op.total, 0, 0, op.loss_scale * share * mean_of(experts + e));
    for (int64_t t = first; t < last; ++t) set(op.d_probabilities, t, e, op.gradient_scale * share / length);
  }
}

void run(const op::SortByExpert& op) {
  std::fill_n(op.rows.row<int32_t>(0), op.rows.size(), -1);
  auto* starts = op.starts.row<int32_t>(0);
  int32_t row = starts[0] = 0;
  for (int64_t e = 0; e + 1 < op.starts.cols; ++e) {
    for (int32_t slot = 0; slot < op.choices.size(); ++slot) {
      if (index_at(op.choices, slot) != op.first_expert + e) continue;
      op.slots.row<int32_t>(0)[row] = slot;
      op.tokens.row<int32_t>(0)[row] = static_cast<int32_t>(slot / op.choices.cols);
      op.rows.row<int32_t>(0)[slot] = row++;
    }
    starts[e + 1] = row;
    if (op.load) add(op.load, 0, e, row - starts[e]);
  }
}

void run(const op::ExpertMatmul& op) {
  const int64_t each = op.weights.rows / op.groups.experts();
  for (int64_t e = 0; e < op.groups.experts(); ++e) {
    for (int64_t row = index_at(op.groups.starts, e); row < index_at(op.groups.starts, e + 1); ++row) {
      run(op::Matmul{.out = op.out.row_range(row, 1),
                     .a = op.in.values.row_range(row_of(op.in, row), 1),
                     .b = op.weights.row_range(e * each, each),
                     .transpose_b = op.transpose,
                     .accumulate = op.accumulate,
                     .bias = op.bias ? op.bias.col_range(e * op.out.cols, op.out.cols) : Tensor{},
                     .scale = op.scale});
    }
  }
}

void run(const op::ExpertWeightGradient& op) {
  const int64_t each = op.d_out.values.cols;
  for_each_element(op.d_weights, [&](int64_t m, int64_t n) {
    const double sum = sum_over_rows(op.groups, m / each, [&](int64_t row) {
      return get(op.d_out.values, row_of(op.d_out, row), m % each) * get(op.in.values, row_of(op.in, row), n);
    });
    set(op.d_weights, m, n, sum + (op.accumulate ? get(op.d_weights, m, n) : 0));
  });
}

void run(const op::ExpertBiasGradient& op) {
  const int64_t each = op.d_out.cols;
  for (int64_t m = 0; m < op.d_bias.cols; ++m)
    add(op.d_bias, 0, m, sum_over_rows(op.groups, m / each, [&](int64_t row) { return get(op.d_out, row, m % each); }));
}

void run(const op::CombineRows& op) {
  for_each_element(op.out, [&](int64_t t, int64_t c) {
    set(op.out, t, c, sum_over(0, op.rows.cols, [&](int64_t j) {
          const int32_t row = op.rows.row<int32_t>(t)[j];
          return row < 0 ? 0 : get(op.in, row, c);
        }));
  });
}

}  // namespace trireme::reference
