// The delta rule token by token, where the other back ends work in chunks.

#include <cmath>
#include <vector>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

double sigmoid_of(double x) { return 1 / (1 + std::exp(-x)); }
double softplus_of(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }

using State = std::vector<double>;  // [K, V]

// One value head.
struct DeltaHead {
  const op::DeltaRule& op;
  int64_t head;
  int64_t keys = op.key_size;
  int64_t values = op.value_size();
  int64_t first_key = head / (op.heads() / op.key_heads()) * keys;

  double q(int64_t t, int64_t i) const { return get(op.q, t, first_key + i); }
  double k(int64_t t, int64_t i) const { return get(op.k, t, first_key + i); }
  double beta(int64_t t) const { return get(op.gates, t, head); }
  double alpha(int64_t t) const { return std::exp(get(op.gates, t, op.heads() + head)); }
  // v - S^T k, for the state after its decay.
  double surprise(const State& before, int64_t t, int64_t j) const {
    return get(op.v, t, head * values + j) -
           alpha(t) * sum_over(0, keys, [&](int64_t i) { return before[i * values + j] * k(t, i); });
  }

  void advance(State& state, int64_t t) const {
    const double decay = alpha(t);
    for (int64_t j = 0; j < values; ++j) {
      const double written = beta(t) * surprise(state, t, j);
      for (int64_t i = 0; i < keys; ++i) state[i * values + j] = decay * state[i * values + j] + k(t, i) * written;
    }
  }
};

// `d_q` and `d_k` are the sample's sums [tokens, K] over the value heads of one key head.
void differentiate_head(const op::DeltaRuleBackward& op, const DeltaHead& h, int64_t first, int64_t last, State& d_q,
                        State& d_k) {
  std::vector<State> states(1, State(h.keys * h.values));
  for (int64_t t = first; t < last; ++t) h.advance(states.emplace_back(State(states.back())), t);

  State d_state(h.keys * h.values);
  for (int64_t t = last - 1; t >= first; --t) {
    const State& before = states[t - first];
    const State& after = states[t - first + 1];
    const double alpha = h.alpha(t);
    double d_beta = 0;
    double d_log_alpha = 0;
    for (int64_t j = 0; j < h.values; ++j) {
      const double d_out = op.forward.scale * get(op.d_out, t, h.head * h.values + j);
      for (int64_t i = 0; i < h.keys; ++i) d_state[i * h.values + j] += h.q(t, i) * d_out;
      const double surprise = h.surprise(before, t, j);
      const double d_written = sum_over(0, h.keys, [&](int64_t i) { return d_state[i * h.values + j] * h.k(t, i); });
      const double d_surprise = h.beta(t) * d_written;
      d_beta += d_written * surprise;
      set(op.d_v, t, h.head * h.values + j, d_surprise);
      for (int64_t i = 0; i < h.keys; ++i) {
        const int64_t at = i * h.values + j;
        d_q[(t - first) * h.keys + i] += after[at] * d_out;
        d_k[(t - first) * h.keys + i] += d_state[at] * h.beta(t) * surprise - d_surprise * alpha * before[at];
        d_state[at] = alpha * (d_state[at] - d_surprise * h.k(t, i));
        d_log_alpha += d_state[at] * before[at];
      }
    }
    set(op.d_gates, t, h.head, d_beta);
    set(op.d_gates, t, op.forward.heads() + h.head, d_log_alpha);
  }
}

}  // namespace

void run(const op::CausalConv& op) {
  const int64_t taps = op.weight.cols;
  for_each_element(op.out, [&](int64_t t, int64_t c) {
    set(op.out, t, c, sum_over(0, taps, [&](int64_t j) {
          const int64_t later = op.backward ? t + j : t;
          if (later >= op.in.rows || index_at(op.positions, later) < j) return 0.0;
          const int64_t row = op.backward ? later : t - j;
          return get(op.weight, c, taps - 1 - j) * (row < 0 ? get(op.history, taps - 1 + row, c) : get(op.in, row, c));
        }));
  });
}

void run(const op::CausalConvGradient& op) {
  for_each_element(op.d_weight, [&](int64_t c, int64_t tap) {
    const int64_t j = op.d_weight.cols - 1 - tap;
    add(op.d_weight, c, tap, sum_over(0, op.in.rows, [&](int64_t t) {
          return index_at(op.positions, t) < j ? 0 : get(op.d_out, t, c) * get(op.in, t - j, c);
        }));
  });
}

void run(const op::DeltaGates& op) {
  const int64_t heads = op.bias.cols;
  for_each_element(op.in.col_range(0, heads), [&](int64_t t, int64_t h) {
    set(op.gates, t, h, sigmoid_of(get(op.in, t, h)));
    set(op.gates, t, heads + h,
        -std::exp(get(op.log_rate, 0, h)) * softplus_of(get(op.in, t, heads + h) + get(op.bias, 0, h)));
  });
}

void run(const op::DeltaGatesBackward& op) {
  const auto& [gates, in, log_rate, bias] = op.forward;
  const int64_t heads = bias.cols;
  for (int64_t h = 0; h < heads; ++h) {
    double d_log_rate = 0;
    double d_bias = 0;
    for (int64_t t = 0; t < in.rows; ++t) {
      const double d_decay = get(op.d_gates, t, heads + h);
      const double d_a = -d_decay * std::exp(get(log_rate, 0, h)) * sigmoid_of(get(in, t, heads + h) + get(bias, 0, h));
      set(op.d_in, t, h, get(op.d_gates, t, h) * get(gates, t, h) * (1 - get(gates, t, h)));
      set(op.d_in, t, heads + h, d_a);
      d_log_rate += d_decay * get(gates, t, heads + h);
      d_bias += d_a;
    }
    if (op.d_log_rate) add(op.d_log_rate, 0, h, d_log_rate);
    if (op.d_bias) add(op.d_bias, 0, h, d_bias);
  }
}

void run(const op::DeltaRule& op) {
  for (int64_t task = 0; task < (op.sample_starts.cols - 1) * op.heads(); ++task) {
    const DeltaHead h{op, task % op.heads()};
    const int64_t sample = task / op.heads();
    const Tensor kept = op.state ? op.state.row_range(h.head * h.keys, h.keys) : Tensor{};
    State state(h.keys * h.values);
    for_each_element(kept, [&](int64_t i, int64_t j) { state[i * h.values + j] = get(kept, i, j); });
    for (int64_t t = index_at(op.sample_starts, sample); t < index_at(op.sample_starts, sample + 1); ++t) {
      h.advance(state, t);
      for (int64_t j = 0; j < h.values; ++j) {
        set(op.out, t, h.head * h.values + j,
            op.scale * sum_over(0, h.keys, [&](int64_t i) { return state[i * h.values + j] * h.q(t, i); }));
      }
    }
    for_each_element(kept, [&](int64_t i, int64_t j) { set(kept, i, j, state[i * h.values + j]); });
  }
}

void run(const op::DeltaRuleBackward& op) {
  const op::DeltaRule& forward = op.forward;
  const int64_t group = forward.heads() / forward.key_heads();
  const int64_t size = forward.key_size;
  for (int64_t task = 0; task < (forward.sample_starts.cols - 1) * forward.key_heads(); ++task) {
    const int64_t key_head = task % forward.key_heads();
    const int64_t first = index_at(forward.sample_starts, task / forward.key_heads());
    const int64_t last = index_at(forward.sample_starts, task / forward.key_heads() + 1);
    State d_q((last - first) * size);
    State d_k(d_q.size());
    for (int64_t head = key_head * group; head < (key_head + 1) * group; ++head)
      differentiate_head(op, {forward, head}, first, last, d_q, d_k);
    for (int64_t i = 0; i < std::ssize(d_q); ++i) {
      set(op.d_q, first + i / size, key_head * size + i % size, d_q[i]);
      set(op.d_k, first + i / size, key_head * size + i % size, d_k[i]);
    }
  }
}

}  // namespace trireme::reference
