#include "device/reference/reference_ops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

namespace trireme::reference {
namespace {

using Summary = op::SummariseLogits;

double get(const Tensor& t, int64_t row, int64_t col) {
  if (t.dtype == DType::kF64) return t.row<double>(row)[col];
  return t.dtype == DType::kBF16 ? t.row<BFloat16>(row)[col].to_float() : t.row<float>(row)[col];
}

void set(const Tensor& t, int64_t row, int64_t col, double value) {
  if (t.dtype == DType::kF64) {
    t.row<double>(row)[col] = value;
  } else if (t.dtype == DType::kBF16) {
    t.row<BFloat16>(row)[col] = BFloat16::from(static_cast<float>(value));
  } else {
    t.row<float>(row)[col] = static_cast<float>(value);
  }
}

void add(const Tensor& t, int64_t row, int64_t col, double value) { set(t, row, col, get(t, row, col) + value); }
int64_t index_at(const Tensor& t, int64_t i) { return t.row<int32_t>(0)[i]; }

template <class Term>
double sum_over(int64_t first, int64_t last, Term term) {
  double sum = 0;
  for (int64_t i = first; i < last; ++i) sum += term(i);
  return sum;
}

// Elements at equal steps in a float tensor. Nearly all the time goes into these, so the dtype is asked once a line.
struct Line {
  const Tensor& tensor;
  int64_t first;
  int64_t step;

  static Line along_row(const Tensor& t, int64_t row, int64_t col = 0) { return {t, row * t.stride + col, 1}; }
  static Line down_column(const Tensor& t, int64_t col) { return {t, col, t.stride}; }

  // Calls body(element), where element(i) is the line's i-th.
  template <class Body>
  auto read(Body body) const {
    if (tensor.dtype == DType::kBF16)
      return body(
          [at = tensor.row<BFloat16>(0) + first, by = step](int64_t i) -> double { return at[i * by].to_float(); });
    return body([at = tensor.row<float>(0) + first, by = step](int64_t i) -> double { return at[i * by]; });
  }
};

double dot_product(const Line& a, const Line& b, int64_t count) {
  return a.read([&](auto x) {
    return b.read([&](auto y) { return sum_over(0, count, [&](int64_t i) { return x(i) * y(i); }); });
  });
}

template <class Body>
void for_each_element(const Tensor& t, Body body) {
  for (int64_t row = 0; row < t.rows; ++row) {
    for (int64_t col = 0; col < t.cols; ++col) body(row, col);
  }
}

void run(const op::Zero& op) {
  for (int64_t row = 0; row < op.out.rows; ++row) std::memset(op.out.row(row), 0, op.out.cols * size_of(op.out.dtype));
}

void run(const op::Copy& op) {
  for (int64_t row = 0; row < op.out.rows; ++row) {
    convert_on_host(op.out.row(row), op.out.dtype, op.in.row(row), op.in.dtype, op.in.cols);
  }
}

void run(const op::Add& op) {
  for_each_element(op.out, [&](int64_t r, int64_t c) { set(op.out, r, c, get(op.a, r, c) + get(op.b, r, c)); });
}

void run(const op::Matmul& op) {
  for_each_element(op.out, [&](int64_t m, int64_t n) {
    const double product =
        dot_product(op.transpose_a ? Line::down_column(op.a, m) : Line::along_row(op.a, m),
                    op.transpose_b ? Line::along_row(op.b, n) : Line::down_column(op.b, n), op.depth());
    set(op.out, m, n,
        op.scale * product + (op.bias ? get(op.bias, 0, n) : 0) + (op.accumulate ? get(op.out, m, n) : 0));
  });
}

void run(const op::SumRows& op) {
  for (int64_t c = 0; c < op.in.cols; ++c) {
    add(op.sum, 0, c, sum_over(0, op.in.rows, [&](int64_t r) { return get(op.in, r, c); }));
  }
}

void run(const op::GatherRows& op) {
  for_each_element(op.out, [&](int64_t r, int64_t c) {
    const int64_t row = index_at(op.indices, r) - op.first_index;
    const double found = row >= 0 && row < op.table.rows ? get(op.table, row, c) : 0;
    set(op.out, r, c, found + (op.accumulate ? get(op.out, r, c) : 0));
  });
}

void run(const op::ScatterAddRows& op) {
  for_each_element(op.in, [&](int64_t r, int64_t c) {
    const int64_t row = index_at(op.indices, r) - op.first_index;
    if (row >= 0 && row < op.table.rows && index_at(op.indices, r) != op.skipped_index) {
      add(op.table, row, c, get(op.in, r, c));
    }
  });
}

double dropout_factor(const DropMask& mask, int64_t row, int64_t head, int64_t feature) {
  if (!mask) return 1;
  return mask.keeps(mask.row_key(mask.tokens.row<int32_t>(0)[row], head), feature) ? mask.gain() : 0;
}

void run(const op::Dropout& op) {
  for_each_element(op.out, [&](int64_t t, int64_t c) {
    set(op.out, t, c, get(op.in, t, c) * dropout_factor(op.mask, t, 0, op.first_feature + c));
  });
}

// Calls body(row, number of the stretch in it, its first column, the mean over its columns of a function of them).
template <class Body>
void for_each_stretch(const Tensor& inverse_rms, int64_t size, Body body) {
  for_each_element(inverse_rms, [&](int64_t t, int64_t n) {
    body(t, n, n * size,
         [&](auto term) { return sum_over(n * size, (n + 1) * size, term) / static_cast<double>(size); });
  });
}

void run(const op::Norm& op) {
  if (op.addend) run(op::Add{op.sum, op.in, op.addend});
  const Tensor& x = op.addend ? op.sum : op.in;
  for_each_stretch(op.inverse_rms, op.weight.cols, [&](int64_t t, int64_t n, int64_t first, auto mean_of) {
    const double mean = op.centred ? mean_of([&](int64_t c) { return get(x, t, c); }) : 0;
    const auto y = [&](int64_t c) { return get(x, t, c) - mean; };
    const double inverse_rms = 1 / std::sqrt(mean_of([&](int64_t c) { return y(c) * y(c); }) + op.epsilon);
    set(op.inverse_rms, t, n, inverse_rms);
    for (int64_t i = 0; i < op.weight.cols; ++i) {
      set(op.out, t, first + i, get(op.weight, 0, i) * y(first + i) * inverse_rms + (op.bias ? get(op.bias, 0, i) : 0));
    }
  });
}

void run(const op::NormBackward& op) {
  for_each_stretch(op.inverse_rms, op.weight.cols, [&](int64_t t, int64_t n, int64_t first, auto mean_of) {
    const double inverse_rms = get(op.inverse_rms, t, n);
    const double mean = op.centred ? mean_of([&](int64_t c) { return get(op.in, t, c); }) : 0;
    const auto normed = [&](int64_t c) { return (get(op.in, t, c) - mean) * inverse_rms; };
    const auto d_normed = [&](int64_t c) { return get(op.d_out, t, c) * get(op.weight, 0, c - first); };
    const double along = mean_of([&](int64_t c) { return d_normed(c) * normed(c); });
    const double level = op.centred ? mean_of(d_normed) : 0;
    for (int64_t c = first; c < first + op.weight.cols; ++c) {
      if (op.d_weight) add(op.d_weight, 0, c - first, get(op.d_out, t, c) * normed(c));
      if (op.d_bias) add(op.d_bias, 0, c - first, get(op.d_out, t, c));
      const double d_in = (d_normed(c) - level - normed(c) * along) * inverse_rms;
      set(op.d_in, t, c, d_in + (op.accumulate ? get(op.d_in, t, c) : 0));
    }
  });
}

void run(const op::Rope& op) {
  const int64_t half = op.table.cols / 2;
  for_each_element(op.heads, [&](int64_t t, int64_t c) {
    const int64_t pair = c % op.table.cols;
    if (pair >= half) return;
    const double cosine = get(op.table, index_at(op.positions, t), pair);
    const double sine = get(op.table, index_at(op.positions, t), half + pair) * (op.backward ? -1 : 1);
    const double x = get(op.heads, t, c);
    const double y = get(op.heads, t, c + half);
    set(op.heads, t, c, x * cosine - y * sine);
    set(op.heads, t, c + half, y * cosine + x * sine);
  });
}

// One attention op, seen by query row t, key row s and query head h.
struct Scores {
  const op::Attention& op;
  int64_t size = op.head_size;
  int64_t group = op.heads() / op.key_heads();
  double scale = op.score_scale();

  double dot(const Tensor& by_query, const Tensor& by_key, int64_t t, int64_t s, int64_t h) const {
    return dot_product(Line::along_row(by_query, t, h * size), Line::along_row(by_key, s, h / group * size), size);
  }
  double score(int64_t t, int64_t s, int64_t h) const {
    const int64_t distance = op.past() + t - s;
    if ((op.causal && distance < 0) || (op.window > 0 && distance >= op.window))
      return -std::numeric_limits<double>::infinity();
    return dot(op.q, op.k, t, s, h) * scale - (op.slopes ? get(op.slopes, 0, h) * static_cast<double>(distance) : 0);
  }
  double kept(int64_t t, int64_t s, int64_t h, int64_t first) const {
    return dropout_factor(op.dropout, t, op.first_head + h, s - first);
  }
  // The end of the keys that query t may see.
  int64_t end(int64_t t, int64_t last) const { return op.causal ? op.past() + t + 1 : last; }
  double weight(int64_t t, int64_t s, int64_t h) const { return std::exp(score(t, s, h) - get(op.log_sum_exp, t, h)); }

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

void run(const op::Attention& op) {
  const Scores scores{op};
  scores.for_each_head(op.heads(), [&](int64_t t, int64_t h, int64_t first, int64_t last) {
    const int64_t end = scores.end(t, last);
    double max = -std::numeric_limits<double>::infinity();
    for (int64_t s = first; s < end; ++s) max = std::max(max, scores.score(t, s, h));
    const double sum = sum_over(first, end, [&](int64_t s) { return std::exp(scores.score(t, s, h) - max); });
    set(op.log_sum_exp, t, h, max + std::log(sum));
    HeadSum out(op.head_size);
    for (int64_t s = first; s < end; ++s)
      out.add(std::exp(scores.score(t, s, h) - max) / sum * scores.kept(t, s, h, first), op.v, s, h / scores.group);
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
    return scores.weight(t, s, h) * (d_weight - expected) * scores.scale;
  };
  scores.for_each_head(forward.heads(), [&](int64_t t, int64_t h, int64_t first, int64_t last) {
    HeadSum d_q(scores.size);
    for (int64_t s = first; s < scores.end(t, last); ++s)
      d_q.add(d_product(t, s, h, first), forward.k, s, h / scores.group);
    d_q.store(op.d_q, t, h);
  });
  scores.for_each_head(forward.key_heads(), [&](int64_t s, int64_t key_head, int64_t first, int64_t last) {
    HeadSum d_k(scores.size);
    HeadSum d_v(scores.size);
    for (int64_t t = forward.causal ? s : first; t < last; ++t) {
      for (int64_t h = key_head * scores.group; h < (key_head + 1) * scores.group; ++h) {
        d_k.add(d_product(t, s, h, first), forward.q, t, h);
        d_v.add(scores.weight(t, s, h) * scores.kept(t, s, h, first), op.d_out, t, h);
      }
    }
    d_k.store(op.d_k, s, key_head);
    d_v.store(op.d_v, s, key_head);
  });
}

// The function's value and slope.
std::pair<double, double> evaluate(const op::Activation& op, double x) {
  const double root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (op.function) {
    case op::Function::kSilu: {
      const double sigmoid = 1 / (1 + std::exp(-x));
      return {x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))};
    }
    case op::Function::kGelu: {
      const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
      return {x * below, below + x * std::exp(-x * x / 2) * root_of_2_over_pi / 2};
    }
    case op::Function::kGeluTanh: {
      const double tanh = std::tanh(root_of_2_over_pi * (x + 0.044715 * x * x * x));
      const double d_tanh = (1 - tanh * tanh) * root_of_2_over_pi * (1 + 3 * 0.044715 * x * x);
      return {x * (1 + tanh) / 2, (1 + tanh + x * d_tanh) / 2};
    }
    case op::Function::kRelu: return {std::max(x, 0.0), x > 0 ? 1 : 0};
    case op::Function::kClamp: {
      const double limit = op.rounded_limit();
      return {std::clamp(x, -limit, limit), std::fabs(x) < limit ? 1 : 0};
    }
  }
  return {};
}

void run(const op::Activation& op) {
  for_each_element(op.out, [&](int64_t t, int64_t c) {
    set(op.out, t, c, evaluate(op, get(op.in, t, c)).first * (op.gated() ? get(op.in, t, op.out.cols + c) : 1));
  });
}

void run(const op::ActivationBackward& op) {
  const op::Activation forward = op.forward();
  for_each_element(op.d_out, [&](int64_t t, int64_t c) {
    const auto [value, slope] = evaluate(forward, get(op.in, t, c));
    const double up = forward.gated() ? get(op.in, t, op.d_out.cols + c) : 1;
    const double d_out = get(op.d_out, t, c);
    set(op.d_in, t, c, d_out * up * slope);
    if (forward.gated()) set(op.d_in, t, op.d_out.cols + c, d_out * value);
  });
}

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
    if (index_at(op.targets, n) < 0) continue;
    add(op.totals, 0, op::CrossEntropy::kLoss,
        (max + std::log(sum) - target_logit) * (op.weights ? get(op.weights, 0, n) : 1));
    add(op.totals, 0, op::CrossEntropy::kCorrect, of(leader, Summary::kTargetLeads));
  }
}

void run(const op::CrossEntropyBackward& op) {
  for_each_element(op.logits, [&](int64_t n, int64_t c) {
    const int64_t target = index_at(op.targets, n);
    const double share =
        std::exp(get(op.logits, n, c) - get(op.whole, n, Summary::kMax)) / get(op.whole, n, Summary::kSumExp);
    const double scale = op.scale * (op.weights ? get(op.weights, 0, n) : 1);
    set(op.logits, n, c, target >= 0 ? (share - (op.first_id + c == target ? 1 : 0)) * scale : 0);
  });
}

void set_dithered(const Tensor& t, int64_t col, double value, const Dither& dither, uint32_t tensor) {
  if (t.dtype != DType::kBF16 || std::isnan(value)) return set(t, 0, col, value);
  dither.window.for_each_run(col, col + 1, [&](int64_t /*offset*/, int64_t logical_index, int64_t /*count*/) {
    const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(value)) + dither.bits(tensor, logical_index);
    t.row<BFloat16>(0)[col].bits = static_cast<uint16_t>(bits >> 16);
  });
}

void run(const op::Accumulate& op) {
  for (int64_t c = 0; c < op.sum.cols; ++c) set_dithered(op.sum, c, get(op.sum, 0, c) + get(op.in, 0, c), op.dither, 0);
}

void run(const op::SumSquares& op) {
  add(op.total, 0, 0, sum_over(0, op.in.cols, [&](int64_t c) { return get(op.in, 0, c) * get(op.in, 0, c); }));
}

void run(const op::AdamW& op) {
  for (int64_t c = 0; c < op.master.cols; ++c) {
    const double gradient = get(op.gradient, 0, c) * op.gradient_scale;
    const double mean = op.beta1 * get(op.mean, 0, c) + (1 - op.beta1) * gradient;
    const double variance = op.beta2 * get(op.variance, 0, c) + (1 - op.beta2) * gradient * gradient;
    const double direction = mean / (1 - std::pow(op.beta1, op.step)) /
                             (std::sqrt(variance / (1 - std::pow(op.beta2, op.step))) + op.epsilon);
    const double master =
        get(op.master, 0, c) * (1 - op.learning_rate * op.weight_decay) - op.learning_rate * direction;
    set_dithered(op.master, c, master, op.dither, 0);
    set_dithered(op.mean, c, mean, op.dither, 1);
    set_dithered(op.variance, c, variance, op.dither, 2);
    if (op.rounded) set(op.rounded, 0, c, get(op.master, 0, c));
  }
}

void run(const op::Lion& op) {
  for (int64_t c = 0; c < op.master.cols; ++c) {
    const double gradient = get(op.gradient, 0, c) * op.gradient_scale;
    const double mean = get(op.mean, 0, c);
    const double blend = op.beta1 * mean + (1 - op.beta1) * gradient;
    const double sign = blend == 0 ? 0 : blend / std::fabs(blend);
    const double master = get(op.master, 0, c) * (1 - op.learning_rate * op.weight_decay) - op.learning_rate * sign;
    set_dithered(op.master, c, master, op.dither, 0);
    set_dithered(op.mean, c, op.beta2 * mean + (1 - op.beta2) * gradient, op.dither, 1);
    if (op.rounded) set(op.rounded, 0, c, get(op.master, 0, c));
  }
}

}  // namespace

void compute(const Op& op) {
  std::visit([](const auto& typed) { run(typed); }, op);
}

}  // namespace trireme::reference
