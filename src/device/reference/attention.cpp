#include <algorithm>
#include <cmath>
#include <limits>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

// One attention op, seen by query row t, key row s and query head h.
struct Scores {
  const op::Attention& op;
  int64_t size = op.head_size;
  int64_t group = op.heads() / op.kv_heads();
  double scale = op.score_scale();

  double dot(const Tensor& by_query, const Tensor& by_key, int64_t t, int64_t s, int64_t h) const {
    return dot_product(Line::along_row(by_query, t, h * size), Line::along_row(by_key, s, h / group * size), size);
  }
  double score(int64_t t, int64_t s, int64_t h, int64_t first) const {
    const int64_t distance = op.past() + t - s;
    const int64_t blocks_apart = (op.past() + t - first) / op.block - (s - first) / op.block;
    if ((op.causal && distance < 0) || (op.window > 0 && std::abs(blocks_apart) >= op.window))
      return -std::numeric_limits<double>::infinity();
    const double scaled = dot(op.q, op.k, t, s, h) * scale;
    if (op.soft_cap > 0) return op.soft_cap * std::tanh(scaled / op.soft_cap);
    return scaled - (op.slopes ? get(op.slopes, 0, h) * static_cast<double>(distance) : 0);
  }
  double kept(int64_t t, int64_t s, int64_t h, int64_t first) const {
    return dropout_factor(op.dropout, t, op.first_head + h, s - first);
  }
  // The end of the keys that query t may see.
  int64_t end(int64_t t, int64_t last) const { return op.causal ? op.past() + t + 1 : last; }
  double weight(int64_t t, int64_t s, int64_t h, int64_t first) const {
    return std::exp(score(t, s, h, first) - get(op.log_sum_exp, t, h));
  }

  // Calls body(row, head, first row of its sample, end of its sample) for `heads` heads.
  template <class Body>
  void for_each_head(int64_t heads, Body body) const {
    for (int64_t sample = 0; sample + 1 < op.sample_starts.cols; ++sample) {
      const int64_t first = index_at(op.sample_starts, sample);
      const int64_t last = index_at(op.sample_starts, sample + 1);
      for (int64_t i = first * heads; i < last * heads; ++i) body(i / heads, i % heads, first, last);
    }
  }
};

// Sums multiples of heads in double precision, so that the result is rounded once.
class HeadSum {
 public:
  explicit HeadSum(int64_t size) : size_(size) {}

  void add(double factor, const Tensor& from, int64_t row, int64_t head) {
    Line::along_row(from, row, head * size_).read([&](auto element) {
      for (int64_t i = 0; i < size_; ++i) sum_[i] += factor * element(i);
    });
  }
  void store(const Tensor& to, int64_t row, int64_t head) const {
    for (int64_t i = 0; i < size_; ++i) set(to, row, head * size_ + i, sum_[i]);
  }

 private:
  int64_t size_;
  double sum_[op::Attention::kMaxHeadSize] = {};
};

}  // namespace

void run(const op::Rope& op) {
  const int64_t half = op.table.cols / 2;
  for_each_element(op.heads, [&](int64_t t, int64_t c) {
    const int64_t pair = c % op.head_size;
    if (pair >= half) return;
    const double cosine = get(op.table, index_at(op.positions, t), pair);
    const double sine = get(op.table, index_at(op.positions, t), half + pair) * (op.backward ? -1 : 1);
    const double x = get(op.heads, t, c);
    const double y = get(op.heads, t, c + half);
    set(op.heads, t, c, x * cosine - y * sine);
    set(op.heads, t, c + half, y * cosine + x * sine);
  });
}

void run(const op::Attention& op) {
  const Scores scores{op};
  scores.for_each_head(op.heads(), [&](int64_t t, int64_t h, int64_t first, int64_t last) {
    const int64_t end = scores.end(t, last);
    double max = -std::numeric_limits<double>::infinity();
    for (int64_t s = first; s < end; ++s) max = std::max(max, scores.score(t, s, h, first));
    const double sum = sum_over(first, end, [&](int64_t s) { return std::exp(scores.score(t, s, h, first) - max); });
    set(op.log_sum_exp, t, h, max + std::log(sum));
    HeadSum out(op.head_size);
    for (int64_t s = first; s < end; ++s)
      out.add(std::exp(scores.score(t, s, h, first) - max) / sum * scores.kept(t, s, h, first), op.v, s,
              h / scores.group);
    out.store(op.out, t, h);
  });
}

void run(const op::AttentionBackward& op) {
  const op::Attention& forward = op.forward;
  const Scores scores{forward};
  const auto d_product = [&](int64_t t, int64_t s, int64_t h, int64_t first) {
    const double expected = dot_product(Line::along_row(op.d_out, t, h * scores.size),
                                        Line::along_row(forward.out, t, h * scores.size), scores.size);
    const double d_weight = scores.dot(op.d_out, forward.v, t, s, h) * scores.kept(t, s, h, first);
    const double slope = forward.soft_cap > 0 ? soft_cap_slope(scores.score(t, s, h, first), forward.soft_cap) : 1;
    return scores.weight(t, s, h, first) * (d_weight - expected) * scores.scale * slope;
  };
  scores.for_each_head(forward.heads(), [&](int64_t t, int64_t h, int64_t first, int64_t last) {
    HeadSum d_q(scores.size);
    for (int64_t s = first; s < scores.end(t, last); ++s)
      d_q.add(d_product(t, s, h, first), forward.k, s, h / scores.group);
    d_q.store(op.d_q, t, h);
  });
  scores.for_each_head(forward.kv_heads(), [&](int64_t s, int64_t kv_head, int64_t first, int64_t last) {
    HeadSum d_k(scores.size);
    HeadSum d_v(scores.size);
    for (int64_t t = forward.causal ? s : first; t < last; ++t) {
      for (int64_t h = kv_head * scores.group; h < (kv_head + 1) * scores.group; ++h) {
        d_k.add(d_product(t, s, h, first), forward.q, t, h);
        d_v.add(scores.weight(t, s, h, first) * scores.kept(t, s, h, first), op.d_out, t, h);
      }
    }
    d_k.store(op.d_k, s, kv_head);
    d_v.store(op.d_v, s, kv_head);
  });
}

void run(const op::AddSinks& op) {
  const int64_t size = op.out.cols / op.sinks.cols;
  for_each_element(op.log_sum_exp, [&](int64_t t, int64_t h) {
    const double before = get(op.log_sum_exp, t, h);
    const double sink = get(op.sinks, 0, h);
    const double after = std::max(before, sink) + std::log1p(std::exp(-std::fabs(before - sink)));
    set(op.log_sum_exp, t, h, after);
    for (int64_t c = h * size; c < (h + 1) * size; ++c) set(op.out, t, c, get(op.out, t, c) * std::exp(before - after));
  });
}

void run(const op::SinksBackward& op) {
  const Tensor& out = op.forward.out;
  const Tensor& sinks = op.forward.sinks;
  const int64_t size = out.cols / sinks.cols;
  for (int64_t h = 0; h < sinks.cols; ++h) {
    add(op.d_sinks, 0, h, -sum_over(0, out.rows, [&](int64_t t) {
          return std::exp(get(sinks, 0, h) - get(op.forward.log_sum_exp, t, h)) *
                 dot_product(Line::along_row(op.d_out, t, h * size), Line::along_row(out, t, h * size), size);
        }));
  }
}

}  // namespace trireme::reference
