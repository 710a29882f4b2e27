#include <algorithm>
#include <array>
#include <cmath>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

// Calls body(row, number of the stretch in it, its first column, the mean over its columns of a function of them).
template <class Body>
void for_each_stretch(const Tensor& inverse_rms, int64_t size, Body body) {
  for_each_element(inverse_rms, [&](int64_t t, int64_t n) {
    body(t, n, n * size,
         [&](auto term) { return sum_over(n * size, (n + 1) * size, term) / static_cast<double>(size); });
  });
}

double d_out_at(const op::NormBackward& op, int64_t t, int64_t c) {
  return get(op.d_out, t, c) + (op.d_rounded ? get(op.d_rounded, t, c) : 0);
}

// The columns go in strips, whose sums stay in double precision until all rows are in.
void add_parameter_gradients(const op::NormBackward& op) {
  constexpr int64_t kStrip = 1024;
  for (int64_t start = 0; start < op.weight.cols; start += kStrip) {
    const int64_t count = std::min(kStrip, op.weight.cols - start);
    std::array<double, kStrip> of_weight{};
    std::array<double, kStrip> of_bias{};
    for_each_stretch(op.inverse_rms, op.weight.cols, [&](int64_t t, int64_t n, int64_t first, auto mean_of) {
      const double mean = op.centred ? mean_of([&](int64_t c) { return get(op.in, t, c); }) : 0;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t c = first + start + i;
        of_weight[i] += d_out_at(op, t, c) * (get(op.in, t, c) - mean) * get(op.inverse_rms, t, n);
        of_bias[i] += d_out_at(op, t, c);
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      if (op.d_weight) add(op.d_weight, 0, start + i, of_weight[i]);
      if (op.d_bias) add(op.d_bias, 0, start + i, of_bias[i]);
    }
  }
}

}  // namespace

void run(const op::Norm& op) {
  if (op.addend) run(op::Add{op.sum, op.in, op.addend});
  const Tensor& x = op.addend ? op.sum : op.in;
  for_each_stretch(op.inverse_rms, op.weight.cols, [&](int64_t t, int64_t n, int64_t first, auto mean_of) {
    const double mean = op.centred ? mean_of([&](int64_t c) { return get(x, t, c); }) : 0;
    const auto y = [&](int64_t c) { return get(x, t, c) - mean; };
    const double inverse_rms = 1 / std::sqrt(mean_of([&](int64_t c) { return y(c) * y(c); }) + op.epsilon);
    set(op.inverse_rms, t, n, inverse_rms);
    for (int64_t i = 0; i < op.weight.cols; ++i) {
      const double out =
          (op.weight_offset + get(op.weight, 0, i)) * y(first + i) * inverse_rms + (op.bias ? get(op.bias, 0, i) : 0);
      set(op.out, t, first + i, out);
      if (op.rounded) set(op.rounded, t, first + i, out);
    }
  });
}

void run(const op::NormBackward& op) {
  add_parameter_gradients(op);
  for_each_stretch(op.inverse_rms, op.weight.cols, [&](int64_t t, int64_t n, int64_t first, auto mean_of) {
    const double inverse_rms = get(op.inverse_rms, t, n);
    const double mean = op.centred ? mean_of([&](int64_t c) { return get(op.in, t, c); }) : 0;
    const auto normed = [&](int64_t c) { return (get(op.in, t, c) - mean) * inverse_rms; };
    const auto d_normed = [&](int64_t c) {
      return d_out_at(op, t, c) * (op.weight_offset + get(op.weight, 0, c - first));
    };
    const double along = mean_of([&](int64_t c) { return d_normed(c) * normed(c); });
    const double level = op.centred ? mean_of(d_normed) : 0;
    for (int64_t c = first; c < first + op.weight.cols; ++c) {
      const double d_in =
          (d_normed(c) - level - normed(c) * along) * inverse_rms + (op.accumulate ? get(op.d_in, t, c) : 0);
      set(op.d_in, t, c, d_in);
      if (op.rounded) set(op.rounded, t, c, d_in);
    }
  });
}

}  // namespace trireme::reference
