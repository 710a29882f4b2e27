// Ops with one number for each token and head: attention's sinks, and the delta rule's gates.

#include <algorithm>
#include <cmath>

#include "base/threads.h"
#include "device/cpu/kernels.h"
#include "device/cpu/scalars.h"
#include "device/cpu/tiles.h"

namespace trireme::cpu {
namespace {

float sigmoid_of(float x) { return 1 / (1 + std::exp(-x)); }
float softplus_of(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::fabs(x))); }

Tensor head_of(const Tensor& t, int64_t row, int64_t head, int64_t size) {
  return t.row_range(row, 1).col_range(head * size, size);
}

}  // namespace

void run(const op::AddSinks& op) {
  const int64_t size = op.out.cols / op.sinks.cols;
  parallel_for(op.out.rows, 1, [&](int64_t first, int64_t last) {
    for (int64_t t = first; t < last; ++t) {
      for (int64_t h = 0; h < op.sinks.cols; ++h) {
        float& log_sum_exp = op.log_sum_exp.row<float>(t)[h];
        const float lead = get(op.sinks, 0, h) - log_sum_exp;
        const float kept = sigmoid_of(-lead);
        mix({head_of(op.out, t, h, size), head_of(op.out, t, h, size), &kept});
        log_sum_exp += softplus_of(lead);
      }
    }
  });
}

void run(const op::SinksBackward& op) {
  const op::AddSinks& forward = op.forward;
  const int64_t size = forward.out.cols / forward.sinks.cols;
  parallel_for(forward.sinks.cols, 1, [&](int64_t first, int64_t last) {
    for (int64_t h = first; h < last; ++h) {
      double sum = 0;
      for (int64_t t = 0; t < forward.out.rows; ++t) {
        float expected = 0;
        dot_rows(&expected, head_of(op.d_out, t, h, size), head_of(forward.out, t, h, size));
        sum -= expected * std::exp(get(forward.sinks, 0, h) - get(forward.log_sum_exp, t, h));
      }
      add(op.d_sinks, 0, h, sum);
    }
  });
}

void run(const op::DeltaGates& op) {
  const int64_t heads = op.bias.cols;
  parallel_for(op.in.rows, 1, [&](int64_t first, int64_t last) {
    for (int64_t h = 0; h < heads; ++h) {
      const float rate = std::exp(get(op.log_rate, 0, h));
      for (int64_t t = first; t < last; ++t) {
        set(op.gates, t, h, sigmoid_of(get(op.in, t, h)));
        set(op.gates, t, heads + h, -rate * softplus_of(get(op.in, t, heads + h) + get(op.bias, 0, h)));
      }
    }
  });
}

void run(const op::DeltaGatesBackward& op) {
  const op::DeltaGates& forward = op.forward;
  const int64_t heads = forward.bias.cols;
  parallel_for(heads, 1, [&](int64_t first, int64_t last) {
    for (int64_t h = first; h < last; ++h) {
      const float rate = std::exp(get(forward.log_rate, 0, h));
      double d_log_rate = 0;
      double d_bias = 0;
      for (int64_t t = 0; t < forward.in.rows; ++t) {
        const float beta = get(forward.gates, t, h);
        const float d_decay = get(op.d_gates, t, heads + h);
        const float d_a = -d_decay * rate * sigmoid_of(get(forward.in, t, heads + h) + get(forward.bias, 0, h));
        set(op.d_in, t, h, get(op.d_gates, t, h) * beta * (1 - beta));
        set(op.d_in, t, heads + h, d_a);
        d_log_rate += d_decay * get(forward.gates, t, heads + h);
        d_bias += d_a;
      }
      add(op.d_log_rate, 0, h, d_log_rate);
      add(op.d_bias, 0, h, d_bias);
    }
  });
}

}  // namespace trireme::cpu
