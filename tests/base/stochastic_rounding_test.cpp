#include "base/stochastic_rounding.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <vector>

namespace trireme::test {
namespace {

float nearest(float value, DType dtype) {
  return dtype == DType::kBF16 ? BFloat16::from(value).to_float() : Float16::from(value).to_float();
}

TEST(StochasticRounding, ItTakesTheTwoNeighboursAndKeepsTheMean) {
  const RandomStream random(17, "test");
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    for (const float value : {1.0003F, -0.01234F, 3e-6F, -1e-8F, 0.99999F}) {
      std::vector<float> values(40'000, value);
      round_stochastically(values, dtype, random, 0);
      const std::set<float> taken(values.begin(), values.end());
      ASSERT_EQ(taken.size(), 2) << value;
      for (const float each : taken) EXPECT_EQ(nearest(each, dtype), each);
      EXPECT_TRUE(taken.contains(nearest(value, dtype)));
      const double step = *taken.rbegin() - *taken.begin();
      EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / 40'000, value, 0.01 * step);
    }
  }
}

TEST(StochasticRounding, ExactValuesStayAndPiecesAgreeWithTheWhole) {
  const RandomStream random(17, "test");
  const std::vector exact = {0.0F, -1.5F, 0x1p-24F, std::numeric_limits<float>::infinity()};
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    std::vector<float> values = exact;
    round_stochastically(values, dtype, random, 0);
    EXPECT_EQ(values, exact);

    std::vector<float> whole(100, 1.0005F);
    std::vector<float> pieces = whole;
    round_stochastically(whole, dtype, random, 0);
    round_stochastically(std::span(pieces).first(37), dtype, random, 0);
    round_stochastically(std::span(pieces).subspan(37), dtype, random, 37);
    EXPECT_EQ(pieces, whole);
  }
}

}  // namespace
}  // namespace trireme::test
