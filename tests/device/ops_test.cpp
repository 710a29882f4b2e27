#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "base/threads.h"
#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "device/table/op_outcome.h"

namespace trireme::test {
namespace {

constexpr int64_t kBytes = 8 << 20;
using Values = std::vector<double>;

std::vector<OpCase> cases_up_to(OpCase::Kind first, OpCase::Kind last) {
  std::vector<OpCase> cases;
  std::ranges::copy_if(op_table(), std::back_inserter(cases),
                       [&](const OpCase& c) { return c.kind >= first && c.kind <= last; });
  return cases;
}

std::string name_of_case(const ::testing::TestParamInfo<OpCase>& info) { return info.param.name; }

using Ops = ::testing::TestWithParam<OpCase>;

TEST_P(Ops, CpuMatchesReference) {
  ReferenceDevice reference;
  for (const auto& [dtype, tolerance] : {std::pair{DType::kF32, 2e-5}, {DType::kBF16, 3e-2}}) {
    const auto expected = outcome_of(GetParam(), reference, dtype);
    hwy::SetSupportedTargetsForTest(0);
    int threads = 0;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      SCOPED_TRACE(std::string(name_of(dtype)) + " on " + hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      set_thread_count(3 - threads++ % 3);
      EXPECT_EQ(first_difference(outcome_of(GetParam(), *make_cpu_device(), dtype), expected, tolerance), "");
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(Ops, CpuRepeatsBitForBit) {
  set_thread_count(3);
  const auto device = make_cpu_device();
  const OpOutcome first = outcome_of(GetParam(), *device, DType::kBF16);
  EXPECT_EQ(first_difference(outcome_of(GetParam(), *device, DType::kBF16), first, 0), "");
}

INSTANTIATE_TEST_SUITE_P(Table, Ops, ::testing::ValuesIn(cases_up_to(OpCase::kValues, OpCase::kGradients)),
                         name_of_case);

// Attention's backward pass cuts the keys otherwise for each of these teams.
TEST(CpuAttention, MatchesReferenceOnAnyTeam) {
  ReferenceDevice reference;
  for (const OpCase& op_case : cases_up_to(OpCase::kValues, OpCase::kGradients)) {
    if (!op_case.name.starts_with("attention") || op_case.name.find("long") == std::string::npos) continue;
    const OpOutcome expected = outcome_of(op_case, reference, DType::kBF16);
    for (const int threads : {1, 2, 16}) {
      set_thread_count(threads);
      EXPECT_EQ(first_difference(outcome_of(op_case, *make_cpu_device(), DType::kBF16), expected, 3e-2), "")
          << op_case.name << " on " << threads;
    }
  }
}

// The case's scalar, after moving one variable by `distance` along `direction`.
double scalar_at(const OpCase& op_case, size_t variable, const Values& direction, double distance) {
  ReferenceDevice device;
  OpBench bench(device, DType::kF32, kBytes);
  op_case.set_up(bench);
  Values moved = bench.read(bench.variables[variable].value);
  for (size_t i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
  bench.write(bench.variables[variable].value, moved);
  bench.run(bench.forward);

  double scalar = 0;
  for (const auto& result : bench.results) {
    const Values values = bench.read(result.value);
    const Values weights = result.gradient ? bench.read(result.gradient) : Values(values.size(), 1);
    for (size_t i = 0; i < values.size(); ++i) scalar += values[i] * weights[i];
  }
  return scalar;
}

using Gradients = ::testing::TestWithParam<OpCase>;

TEST_P(Gradients, MatchFiniteDifferences) {
  constexpr double kStep = 3e-3;
  ReferenceDevice device;
  OpBench bench(device, DType::kF32, kBytes);
  GetParam().set_up(bench);
  std::vector<Values> before;
  for (const auto& variable : bench.variables) before.push_back(bench.read(variable.gradient));
  bench.run(bench.forward);
  bench.run(bench.backward);

  ASSERT_FALSE(bench.variables.empty());
  for (size_t v = 0; v < bench.variables.size(); ++v) {
    const Values after = bench.read(bench.variables[v].gradient);
    const RandomStream random(v, "direction");
    Values direction(after.size());
    double slope = 0;
    double squares = 0;
    for (size_t i = 0; i < after.size(); ++i) {
      const double gradient = after[i] - (std::isnan(before[v][i]) ? 0 : before[v][i]);
      direction[i] = random.normal(i);
      slope += gradient * direction[i];
      squares += gradient * gradient;
    }
    const double rise = scalar_at(GetParam(), v, direction, kStep) - scalar_at(GetParam(), v, direction, -kStep);
    EXPECT_GT(squares, 0);
    EXPECT_NEAR(rise / (2 * kStep), slope, 1e-3 * std::sqrt(squares)) << "variable " << v;
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Gradients, ::testing::ValuesIn(cases_up_to(OpCase::kGradients, OpCase::kGradients)),
                         name_of_case);

TEST(OpTable, CoversEveryOp) {
  std::vector<bool> covered(std::variant_size_v<Op>);
  ReferenceDevice device;
  for (const OpCase& op_case : cases_up_to(OpCase::kValues, OpCase::kGradients)) {
    OpBench bench(device, DType::kF32, kBytes);
    op_case.set_up(bench);
    for (const Op& op : bench.forward) covered[op.index()] = true;
    for (const Op& op : bench.backward) covered[op.index()] = true;
  }
  EXPECT_EQ(covered, std::vector<bool>(covered.size(), true));
}

}  // namespace
}  // namespace trireme::test
