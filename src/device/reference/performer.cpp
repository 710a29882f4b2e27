// Performer's attention in its quadratic form: a query's weight for a key is the dot product of their features.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

using Numbers = std::vector<double>;

// The features of one head of one sample's queries or keys.
struct RandomFeatures {
  RandomFeatures(const op::Performer& of, const Tensor& head, int64_t padding, bool shares_max)
      : op(of), in(head), phi(head.rows + padding, Numbers(of.features.rows)), d_phi(phi), max(phi.size()) {
    for (int64_t t = 0; t < in.rows; ++t) {
      for (int64_t j = 0; j < op.features.rows; ++j)
        phi[t][j] = scale * dot_product(Line::along_row(in, t), Line::along_row(op.features, j), in.cols);
    }
    std::ranges::transform(phi, max.begin(), [](const Numbers& row) { return std::ranges::max(row); });
    if (shares_max) max.assign(max.size(), std::ranges::max(max));
    for (int64_t t = 0; t < std::ssize(phi); ++t) {
      const double square = t < in.rows ? dot_product(Line::along_row(in, t), Line::along_row(in, t), in.cols) : 0;
      for (double& value : phi[t]) value = std::exp(value - scale * scale * square / 2 - max[t]) + op.epsilon;
    }
  }

  void write_gradient(const Tensor& d_in) const {
    for_each_element(d_in, [&](int64_t t, int64_t c) {
      set(d_in, t, c, scale * sum_over(0, op.features.rows, [&](int64_t j) {
                        return d_phi[t][j] * (phi[t][j] - op.epsilon) *
                               (get(op.features, j, c) - scale * get(in, t, c));
                      }));
    });
  }

  const op::Performer& op;
  Tensor in;
  double scale = std::pow(static_cast<double>(in.cols), -0.25);
  std::vector<Numbers> phi;
  std::vector<Numbers> d_phi;
  Numbers max;
};

struct PerformerHead {
  Tensor of(const Tensor& t) const {
    return t.row_range(first, length).col_range(head * op.features.cols, op.features.cols);
  }
  // For every key, the padding's too.
  Numbers weights_of(int64_t t) const {
    Numbers weights;
    for (const Numbers& key : keys.phi)
      weights.push_back(std::inner_product(key.begin(), key.end(), queries.phi[t].begin(), 0.0));
    return weights;
  }

  const op::Performer& op;
  int64_t first;
  int64_t length;
  int64_t head;
  RandomFeatures queries{op, of(op.q), 0, false};
  RandomFeatures keys{op, of(op.k), std::max<int64_t>(op.padded_length - length, 0), true};
};

template <class Body>
void for_each_performer_head(const op::Performer& op, const Body& body) {
  for (int64_t sample = 0; sample + 1 < op.sample_starts.cols; ++sample) {
    const int64_t first = index_at(op.sample_starts, sample);
    const int64_t length = index_at(op.sample_starts, sample + 1) - first;
    for (int64_t head = 0; head < op.heads() && length > 0; ++head) body(PerformerHead{op, first, length, head});
  }
}

}  // namespace

void run(const op::Performer& op) {
  for_each_performer_head(op, [&](const PerformerHead& head) {
    const Tensor v = head.of(op.v);
    const Tensor out = head.of(op.out);
    for (int64_t t = 0; t < head.length; ++t) {
      const Numbers weights = head.weights_of(t);
      const double denominator = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (int64_t c = 0; c < v.cols; ++c)
        set(out, t, c, sum_over(0, head.length, [&](int64_t s) { return weights[s] * get(v, s, c); }) / denominator);
      int64_t col = head.head * op::Performer::kStatistics;
      for (const double value : {head.queries.max[t], head.keys.max[t], denominator})
        set(op.statistics, head.first + t, col++, value);
    }
  });
}

void run(const op::PerformerBackward& op) {
  for_each_performer_head(op.forward, [&](PerformerHead head) {
    const Tensor v = head.of(op.forward.v);
    const Tensor out = head.of(op.forward.out);
    const Tensor d_out = head.of(op.d_out);
    Numbers d_v(v.size());
    for (int64_t t = 0; t < head.length; ++t) {
      const Numbers weights = head.weights_of(t);
      const double denominator = std::accumulate(weights.begin(), weights.end(), 0.0);
      const double expected = dot_product(Line::along_row(d_out, t), Line::along_row(out, t), v.cols);
      for (int64_t s = 0; s < std::ssize(weights); ++s) {
        const bool is_real = s < head.length;
        const double of_value = is_real ? dot_product(Line::along_row(d_out, t), Line::along_row(v, s), v.cols) : 0;
        for (int64_t j = 0; j < op.forward.features.rows; ++j) {
          head.queries.d_phi[t][j] += (of_value - expected) / denominator * head.keys.phi[s][j];
          head.keys.d_phi[s][j] += (of_value - expected) / denominator * head.queries.phi[t][j];
        }
        for (int64_t c = 0; c < v.cols && is_real; ++c)
          d_v[s * v.cols + c] += weights[s] / denominator * get(d_out, t, c);
      }
    }
    head.queries.write_gradient(head.of(op.d_q));
    head.keys.write_gradient(head.of(op.d_k));
    for_each_element(v, [&](int64_t s, int64_t c) { set(head.of(op.d_v), s, c, d_v[s * v.cols + c]); });
  });
}

}  // namespace trireme::reference
