#include <utility>

#include "device/table/set_ups.h"

namespace trireme::set_ups {
namespace {

// Three parameters with gaps between them. The first starts inside a row of a block that is narrower than its matrix,
// and the second does not decay. They are whole packs of a GPU if `count` is.
Segments segments_in(int64_t count) {
  const int64_t unit = count % 8 == 0 ? 8 : 3;
  const int64_t second = count / 3 / unit * unit;
  Segments segments;
  segments.add(
      {unit, second - 2 * unit, {.key = 5, .window = {.origin = 40, .cols = 37, .logical_cols = 111, .first = 9}}});
  segments.add({second, 5 * unit, {.key = 6}, /*decays=*/false});
  segments.add({second + 7 * unit, count - second - 7 * unit, {.key = 7, .window = {.first = 77}}});
  return segments;
}

}  // namespace

SetUp accumulate(int64_t count) {
  return [=](OpBench& b) {
    for (const auto& [sum, term] : {std::pair{b.dtype(), kF32}, {b.dtype(), b.dtype()}, {kF32, kF32}})
      b.forward.emplace_back(op::Accumulate{b.input(sum, 1, count), b.input(term, 1, count), segments_in(count)});
  };
}

SetUp adamw(int64_t count, bool narrow_state) {
  return [=](OpBench& b) {
    const DType state = narrow_state ? b.dtype() : kF32;
    op::AdamW step{.master = b.input(state, 1, count),
                   .mean = b.input(state, 1, count, 0),
                   .variance = b.input(state, 1, count, 0),
                   .rounded = b.dtype() == kF32 ? Tensor{} : b.output(1, count),
                   .learning_rate = 0.1,
                   .beta1 = 0.9,
                   .beta2 = 0.99,
                   .epsilon = 1e-2,
                   .weight_decay = 0.3,
                   .gradient_scale = 0.5,
                   .segments = segments_in(count)};
    for (; step.step <= 2; ++step.step) {
      step.gradient = b.input(state, 1, count);
      b.forward.emplace_back(op::SumSquares{b.input(DType::kF64, 1, 1), step.gradient, step.segments});
      b.forward.emplace_back(step);
    }
  };
}

// The last gradients are zero, as for an id that never occurs: those weights only decay.
SetUp lion(int64_t count, bool narrow_state) {
  return [=](OpBench& b) {
    const DType state = narrow_state ? b.dtype() : kF32;
    op::Lion step{.master = b.input(state, 1, count),
                  .mean = b.input(state, 1, count, 0),
                  .rounded = b.dtype() == kF32 ? Tensor{} : b.output(1, count),
                  .learning_rate = 0.1,
                  .beta1 = 0.9,
                  .beta2 = 0.7,
                  .weight_decay = 0.3,
                  .gradient_scale = 0.5,
                  .segments = segments_in(count)};
    for (int i = 0; i < 2; ++i) {
      step.gradient = b.input(kF32, 1, count);  // in bf16, some blends would be 0 but for rounding
      b.forward.emplace_back(op::Zero{step.gradient.col_range(count - 50, 50)});
      b.forward.emplace_back(step);
    }
  };
}

}  // namespace trireme::set_ups
