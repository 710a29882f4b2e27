#include "device/nvml/nvml.h"

#include <gmock/gmock.h>

#include "support/fixtures.h"

namespace trireme::test {
namespace {

using ::testing::HasSubstr;

constexpr const char* kGpu = "0000:3b:00.0";
constexpr const char* kCurrent = STAND_INS "/nvml_current/libnvidia-ml.so.1";
constexpr const char* kOld = STAND_INS "/nvml_old/libnvidia-ml.so.1";

void expect_no_ecc_figures(const GpuHealth& health) {
  EXPECT_FALSE(health.has_ecc || health.corrected_errors || health.uncorrected_errors || health.remap_is_pending ||
               health.remap_has_failed);
}

TEST(Nvml, ReportsAHealthyGpu) {
  const Nvml nvml(kCurrent);
  EXPECT_EQ(nvml.failure(), "");
  EXPECT_EQ(nvml.driver_version(), "535.104.05");
  const GpuHealth health = nvml.health(kGpu);
  EXPECT_EQ(health.has_ecc, true);
  EXPECT_EQ(health.uncorrected_errors, 0);
  EXPECT_EQ(health.remap_is_pending, false);
  EXPECT_EQ(health.is_slowed, false);
  EXPECT_EQ(nvml.other_users(kGpu), "");
}

TEST(Nvml, ReportsErrorsAndOtherUsers) {
  const ScopedVariable state("STAND_IN_NVML", "sick");
  const Nvml nvml(kCurrent);
  const GpuHealth health = nvml.health(kGpu);
  EXPECT_EQ(health.corrected_errors, 41);
  EXPECT_EQ(health.uncorrected_errors, 2);
  EXPECT_EQ(health.remap_is_pending, true);
  EXPECT_EQ(health.remap_has_failed, false);
  EXPECT_EQ(health.is_slowed, true);
  EXPECT_EQ(nvml.other_users(kGpu), "process 5000002 (python3) holds 48.0 GiB and process 5000001 holds some memory");
}

TEST(Nvml, LosesOnlyWhatAnOldDriverLacks) {
  const ScopedVariable state("STAND_IN_NVML", "sick");
  const Nvml nvml(kOld);
  EXPECT_EQ(nvml.driver_version(), "535.104.05");
  expect_no_ecc_figures(nvml.health(kGpu));
  EXPECT_EQ(nvml.health(kGpu).is_slowed, true);
  EXPECT_THAT(nvml.other_users(kGpu), HasSubstr("process 5000002 holds 48.0 GiB"));
}

TEST(Nvml, LosesOnlyWhatAGpuDoesNotSupport) {
  const ScopedVariable state("STAND_IN_NVML", "consumer");
  const Nvml nvml(kCurrent);
  expect_no_ecc_figures(nvml.health(kGpu));
  EXPECT_EQ(nvml.health(kGpu).is_slowed, false);
  EXPECT_FALSE(nvml.health("0000:ff:00.0").is_slowed);
}

TEST(Nvml, SaysWhyItTellsNothing) {
  const ScopedVariable state("STAND_IN_NVML", "mismatch");
  for (const auto& [library, why] : {std::pair{kCurrent, "Driver/library version mismatch"},
                                     {kOld, "error 18"},
                                     {"libm.so.6", "error 13"},
                                     {STAND_INS "/absent.so", "absent.so"}}) {
    const Nvml nvml(library);
    EXPECT_THAT(nvml.failure(), HasSubstr(why));
    EXPECT_EQ(nvml.has_mismatched_driver(), library == kCurrent || library == kOld);
    EXPECT_FALSE(nvml.driver_version());
    expect_no_ecc_figures(nvml.health(kGpu));
    EXPECT_EQ(nvml.other_users(kGpu), "");
  }
}

}  // namespace
}  // namespace trireme::test
