#include <cmath>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

// Before the gain.
struct Wave {
  double value = 0;
  double slope = 0;
};

Wave wave_at(const op::Time2Vec& op, int64_t t, int64_t c) {
  if (index_at(op.positions, t) < op.first_position) return {};
  const double phase = static_cast<double>(index_at(op.times, t)) * get(op.weight, 0, c) + get(op.bias, 0, c);
  if (c + 1 == op.out.cols) return {phase, 1};
  return op.cosine ? Wave{std::cos(phase), -std::sin(phase)} : Wave{std::sin(phase), std::cos(phase)};
}

}  // namespace

void run(const op::Time2Vec& op) {
  for_each_element(op.out,
                   [&](int64_t t, int64_t c) { add(op.out, t, c, get(op.gain, 0, 0) * wave_at(op, t, c).value); });
}

void run(const op::Time2VecBackward& op) {
  const op::Time2Vec& forward = op.forward;
  double d_gain = 0;
  for (int64_t c = 0; c < forward.out.cols; ++c) {
    double d_weight = 0;
    double d_bias = 0;
    for (int64_t t = 0; t < forward.out.rows; ++t) {
      const Wave wave = wave_at(forward, t, c);
      const double d_phase = get(forward.out, t, c) * get(forward.gain, 0, 0) * wave.slope;
      d_weight += d_phase * static_cast<double>(index_at(forward.times, t));
      d_bias += d_phase;
      d_gain += get(forward.out, t, c) * wave.value;
    }
    if (op.d_weight) add(op.d_weight, 0, c, d_weight);
    if (op.d_bias) add(op.d_bias, 0, c, d_bias);
  }
  if (op.d_gain) add(op.d_gain, 0, 0, d_gain);
}

}  // namespace trireme::reference
