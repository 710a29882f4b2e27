#include "device/table/set_ups.h"

namespace trireme::set_ups {
namespace {

constexpr DType kF32 = DType::kF32;

// The piece starts inside a row of a block that is narrower than its matrix.
constexpr Dither kDither{.key = 5, .window = {.origin = 40, .cols = 37, .logical_cols = 111, .first = 9}};

}  // namespace

void accumulate(OpBench& b) { b.forward = {op::Accumulate{b.input(1, 10007), b.input(kF32, 1, 10007), kDither}}; }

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
                   .dither = narrow_state ? kDither : Dither{}};
    for (; step.step <= 2; ++step.step) {
      step.gradient = b.input(kF32, 1, count);
      b.forward.emplace_back(op::SumSquares{b.input(DType::kF64, 1, 1), step.gradient});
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
                  .dither = narrow_state ? kDither : Dither{}};
    for (int i = 0; i < 2; ++i) {
      step.gradient = b.input(kF32, 1, count);
      b.forward.emplace_back(op::Zero{step.gradient.col_range(count - 50, 50)});
      b.forward.emplace_back(step);
    }
  };
}

}  // namespace trireme::set_ups
