#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "device/cpu/cpu_device.h"
#include "optim/optimizer.h"
#include "optim/schedule.h"

namespace trireme::test {
namespace {

TEST(Schedule, EachShapeAtItsLandmarks) {
  using enum ScheduleShape;
  const auto rate = [](ScheduleShape shape, int64_t update) { return Schedule{shape, 2, 4, 20}.rate(update); };
  for (const ScheduleShape shape : {kConstant, kLinear, kCosine, kInverseSqrt}) {
    EXPECT_EQ(rate(shape, 0), 0);
    EXPECT_EQ(rate(shape, 1), 0.5);
    EXPECT_EQ(rate(shape, 4), 2);
  }
  EXPECT_EQ(rate(kConstant, 19), 2);
  EXPECT_EQ(rate(kLinear, 8), 1.5);
  EXPECT_DOUBLE_EQ(rate(kCosine, 8), 1 + std::sqrt(0.5));
  EXPECT_EQ(rate(kInverseSqrt, 16), 1);
  EXPECT_EQ((Schedule{kCosine, 2, 0, 1}.rate(0)), 2);
}

// Takes 1,000 steps at a rate of 1e-5 from 1.0 with a constant gradient, and returns the mean of the bf16 weights.
double mean_after_small_steps(OptimizerName name, DType master, DType state) {
  constexpr int64_t kCount = 4096;
  const auto device = make_cpu_device();
  std::vector<float> memory(5 * kCount, 1);
  const auto part = [&](int index, DType dtype) { return host_tensor(&memory[index * kCount], dtype, 1, kCount); };
  device->run(op::Copy{part(1, master), part(0, DType::kF32)});
  device->run(op::Zero{part(2, state)});
  device->run(op::Zero{part(3, state)});
  for (int64_t step = 1; step <= 1000; ++step) {
    const OptimizerBuffers buffers{.master = part(1, master),
                                   .mean = part(2, state),
                                   .variance = part(3, state),
                                   .rounded = part(4, DType::kBF16),
                                   .gradient = part(0, DType::kF32)};
    const Dither dither{static_cast<uint32_t>(RandomStream(17, "test").bits(step))};
    device->run(
        OptimizerStep({.name = name, .clip_norm = 0}, step, 1e-5, 1).op_for(buffers, Segments::one(kCount, dither)));
  }
  device->run(op::Copy{part(0, DType::kF32), part(4, DType::kBF16)});
  return std::accumulate(memory.begin(), memory.begin() + kCount, 0.0) / kCount;
}

// Each step is 1/400 of the gap between bf16 values, so rounding to nearest would leave the weights at 1.0.
TEST(Optimizer, UpdatesFarBelowABf16StepAddUp) {
  for (const OptimizerName name : {OptimizerName::kAdamW, OptimizerName::kLion}) {
    EXPECT_NEAR(mean_after_small_steps(name, DType::kF32, DType::kF32), 0.99, 0x1p-9);
    EXPECT_NEAR(mean_after_small_steps(name, DType::kBF16, DType::kF32), 0.99, 4e-4);
    EXPECT_NEAR(mean_after_small_steps(name, DType::kBF16, DType::kBF16), 0.99, 4e-4);
  }
}

TEST(Optimizer, ClipsOnlyAboveTheLimit) {
  const auto scale = [](double limit, double norm) {
    return std::get<op::AdamW>(OptimizerStep({.clip_norm = limit}, 1, 1, norm).op_for({}, {})).gradient_scale;
  };
  EXPECT_EQ(scale(1, 0.5), 1);
  EXPECT_NEAR(scale(1, 4), 0.25, 1e-6);
  EXPECT_EQ(scale(0, 4), 1);
}

// What is left of a weight of 1 with no gradient, after one step at half of the peak rate.
float after_decay(OptimizerName name, Role role, double peak) {
  std::array<float, 4> memory = {1, 0, 0, 0};
  const auto part = [&](int index) { return host_tensor(&memory[index], DType::kF32, 1, 1); };
  const OptimizerStep step({.name = name, .lr = peak, .weight_decay = 0.5}, 1, peak / 2, 0);
  Segments segments;
  segments.add({.size = 1, .decays = step.decays(role)});
  make_cpu_device()->run(
      step.op_for({.master = part(0), .mean = part(1), .variance = part(2), .gradient = part(3)}, segments));
  return memory[0];
}

TEST(Optimizer, PlainDecayScalesWithTheRateAndSparesVectors) {
  for (const OptimizerName name : {OptimizerName::kAdamW, OptimizerName::kLion}) {
    EXPECT_FLOAT_EQ(after_decay(name, Role::kMatrix, 0.1), 0.975F);
    EXPECT_EQ(after_decay(name, Role::kNorm, 0.1), 1);
    EXPECT_EQ(after_decay(name, Role::kBias, 0.1), 1);
  }
}

TEST(Optimizer, DecoupledDecayFollowsOnlyTheScheduleAndReachesEverything) {
  for (const OptimizerName name : {OptimizerName::kDecoupledAdamW, OptimizerName::kDecoupledLion}) {
    EXPECT_FLOAT_EQ(after_decay(name, Role::kMatrix, 0.1), 0.75F);
    EXPECT_FLOAT_EQ(after_decay(name, Role::kNorm, 1e-6), 0.75F);
    EXPECT_EQ(after_decay(name, Role::kBias, 0), 1);
  }
}

}  // namespace
}  // namespace trireme::test
