#include <cmath>

#include "base/dtype.h"
#include "base/random.h"
#include "base/tensor.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(BFloat16, RoundsToNearestWithTiesToEven) {
  EXPECT_EQ(BFloat16::from(1.0F + 0x1p-8F).to_float(), 1.0F);
  EXPECT_EQ(BFloat16::from(1.0F + 0x3p-8F).to_float(), 1.0F + 0x1p-6F);
  EXPECT_EQ(BFloat16::from(1.0F + 0x1p-8F + 0x1p-20F).to_float(), 1.0F + 0x1p-7F);
  EXPECT_TRUE(std::isnan(BFloat16::from(std::bit_cast<float>(0x7fffffffU)).to_float()));
  EXPECT_TRUE(std::isnan(BFloat16::from(std::bit_cast<float>(0x7f800001U)).to_float()));
}

TEST(Float16, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float value = Float16{static_cast<uint16_t>(bits)}.to_float();
    if (!std::isnan(value)) {
      ASSERT_EQ(Float16::from(value).bits, bits);
    }
  }
}

TEST(Float16, KnownValues) {
  EXPECT_EQ(Float16{0x3c00}.to_float(), 1.0F);
  EXPECT_EQ(Float16{0x0001}.to_float(), 0x1p-24F);
  EXPECT_EQ(Float16{0xfbff}.to_float(), -65504.0F);
  EXPECT_EQ(Float16::from(1.0F + 0x1p-11F).bits, 0x3c00);
  EXPECT_EQ(Float16::from(1e6F).bits, 0x7c00);
}

TEST(RandomStream, DependsOnSeedNameAndFork) {
  const RandomStream stream(1, "a");
  EXPECT_EQ(stream.bits(5), RandomStream(1, "a").bits(5));
  EXPECT_NE(stream.bits(5), RandomStream(2, "a").bits(5));
  EXPECT_NE(stream.bits(5), RandomStream(1, "b").bits(5));
  EXPECT_NE(stream.fork(0).bits(5), stream.fork(1).bits(5));
}

TEST(RandomStream, NormalHasTheRightMoments) {
  constexpr int kDraws = 200'000;
  const RandomStream stream(17, "moments");
  double mean = 0;
  double variance = 0;
  double kurtosis = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double x = stream.normal(i);
    mean += x / kDraws;
    variance += x * x / kDraws;
    kurtosis += x * x * x * x / kDraws;
  }
  EXPECT_NEAR(mean, 0, 0.01);
  EXPECT_NEAR(variance, 1, 0.01);
  EXPECT_NEAR(kurtosis, 3, 0.1);
}

TEST(Tensor, ViewsUse64BitOffsetsAndStayInside) {
  const Tensor huge{.address = 4096, .rows = 100'000, .cols = 50'000, .stride = 50'000};
  EXPECT_EQ(huge.row_range(99'999, 1).address, 4096 + 99'999ULL * 50'000 * 4);
  EXPECT_EQ(huge.bytes(), 20'000'000'000);
  EXPECT_THROW(huge.row_range(99'999, 2), RunError);
  EXPECT_THROW(huge.col_range(1, 10).flat(), RunError);
}

TEST(Tensor, TheHostCannotReadDeviceMemory) {
  const Tensor on_device{.address = 4096, .place = Place::kDevice, .rows = 1, .cols = 1, .stride = 1};
  EXPECT_THROW(on_device.on_host<float>(), RunError);
}

}  // namespace
}  // namespace trireme::test
