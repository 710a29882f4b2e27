#include <cmath>

#include "device/reference/elements.h"
#include "device/reference/reference_ops.h"

namespace trireme::reference {
namespace {

// One column of the flat buffers.
struct Element {
  const Segment& segment;
  int64_t col;
  int64_t logical_index;

  double of(const Tensor& t) const { return get(t, 0, col); }
  void store(const Tensor& t, uint32_t number, double value) const {
    set_dithered(t, 0, col, value, segment.dither.bits(number, logical_index));
  }
  double decayed_master(const auto& op) const {
    return of(op.master) * (1 - (segment.decays ? op.learning_rate * op.weight_decay : 0));
  }
};

template <class Body>
void for_each_in(const Segments& segments, const Body& body) {
  for (const Segment& segment : segments) {
    segment.dither.window.for_each_run(0, segment.size, [&](int64_t first, int64_t logical_index, int64_t count) {
      for (int64_t i = 0; i < count; ++i) body(Element{segment, segment.offset + first + i, logical_index + i});
    });
  }
}

}  // namespace

void run(const op::Accumulate& op) {
  for_each_in(op.segments, [&](const Element& e) { e.store(op.sum, 0, e.of(op.sum) + e.of(op.in)); });
}

void run(const op::SumSquares& op) {
  for_each_in(op.segments, [&](const Element& e) { add(op.total, 0, 0, e.of(op.in) * e.of(op.in)); });
}

void run(const op::AdamW& op) {
  for_each_in(op.segments, [&](const Element& e) {
    const double gradient = e.of(op.gradient) * op.gradient_scale;
    const double mean = op.beta1 * e.of(op.mean) + (1 - op.beta1) * gradient;
    const double variance = op.beta2 * e.of(op.variance) + (1 - op.beta2) * gradient * gradient;
    const double direction = mean / (1 - std::pow(op.beta1, op.step)) /
                             (std::sqrt(variance / (1 - std::pow(op.beta2, op.step))) + op.epsilon);
    e.store(op.master, 0, e.decayed_master(op) - op.learning_rate * direction);
    e.store(op.mean, 1, mean);
    e.store(op.variance, 2, variance);
    if (op.rounded) set(op.rounded, 0, e.col, e.of(op.master));
  });
}

void run(const op::Lion& op) {
  for_each_in(op.segments, [&](const Element& e) {
    const double gradient = e.of(op.gradient) * op.gradient_scale;
    const double mean = e.of(op.mean);
    const double blend = op.beta1 * mean + (1 - op.beta1) * gradient;
    const double sign = blend == 0 ? 0 : blend / std::fabs(blend);
    e.store(op.master, 0, e.decayed_master(op) - op.learning_rate * sign);
    e.store(op.mean, 1, op.beta2 * mean + (1 - op.beta2) * gradient);
    if (op.rounded) set(op.rounded, 0, e.col, e.of(op.master));
  });
}

}  // namespace trireme::reference
