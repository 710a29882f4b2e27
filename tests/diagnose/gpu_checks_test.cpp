#include "diagnose/doctor/gpu_checks.h"

#include <algorithm>
#include <functional>

#include "support/fixtures.h"

namespace trireme::test {
namespace {

using enum Check::State;
constexpr int64_t kGiB = int64_t{1} << 30;

GpuSurvey two_good_gpus() {
  const GpuHealth health{true, 0, 0, false, false, false};
  return {.gpus = {{{0, "NVIDIA H100 80GB HBM3", "GPU-a", "0000:3b:00.0", 90, 80 * kGiB}, health},
                   {{1, "NVIDIA H100 80GB HBM3", "GPU-b", "0000:5d:00.0", 90, 80 * kGiB}, health}},
          .versions = {.driver = 12020, .runtime = 12020, .cublas = 120205, .cudnn = 91900},
          .nccl = 22105,
          .driver_release = "535.104.05"};
}

// Each check that is not ok, as "state name: finding".
std::string problems_in(const GpuSurvey& survey, const RankCount& job = {}) {
  std::string text;
  for (const Check& check : check_gpus(survey, job)) {
    EXPECT_EQ(check.fix.empty(), check.state == kOk) << check.finding;
    if (check.state != kOk)
      text += (check.state == kFailed ? "failed " : "warning ") + check.name + ": " + check.finding + "\n";
  }
  return text;
}

TEST(GpuChecks, ReportGoodGpusAndTheirLibraries) {
  const std::vector<Check> checks = check_gpus(two_good_gpus(), {16, 2});
  ASSERT_EQ(checks.size(), 4);
  EXPECT_EQ(checks[0].finding, "2 x NVIDIA H100 80GB HBM3 (sm_90, 80.0 GiB)");
  EXPECT_EQ(checks[1].finding,
            "driver 535.104.05 for CUDA 12.2, runtime 12.2, cuBLASLt 12.2.5, cuDNN 9.19.0, NCCL 2.21.5");
  EXPECT_EQ(checks[2].finding, "no uncorrectable ECC errors since the driver was loaded");
  EXPECT_EQ(problems_in(two_good_gpus(), {16, 2}), "");
}

TEST(GpuChecks, NeverFailForHavingNone) {
  EXPECT_EQ(check_gpus({.why_none = "there is no driver"}, {8, 1}).size(), 1);
  EXPECT_EQ(problems_in({.why_none = "there is no driver"}, {8, 1}), "");
  EXPECT_EQ(problems_in({.why_none = "it is too old", .remedy = "update it"}), "warning GPU: none: it is too old\n");
}

TEST(GpuChecks, DoNotCallAGpuHealthyUnlessNvmlSaysSo) {
  GpuSurvey survey = two_good_gpus();
  survey.gpus[1].health = {};
  EXPECT_TRUE(mentions(check_gpus(survey, {})[2].finding, {"does not count ECC errors"}));
  survey.why_no_nvml = "no such file";
  EXPECT_TRUE(mentions(check_gpus(survey, {})[2].finding, {"not known", "no such file"}));
  EXPECT_EQ(problems_in(survey), "");
}

TEST(GpuChecks, KnowEachProblemAndItsNearestGoodNeighbour) {
  using Change = std::function<void(GpuSurvey&)>;
  const auto gpu = [](const char* name, int architecture, int cublas, int cudnn, int nccl = 22105) -> Change {
    return [=](GpuSurvey& s) {
      for (SurveyedGpu& each : s.gpus) {
        each.facts.name = name;
        each.facts.architecture = architecture;
      }
      s.versions.cublas = cublas;
      s.versions.cudnn = cudnn;
      s.versions.why_no_cudnn = cudnn == 0 ? "libcudnn is missing" : "";
      s.nccl = nccl;
    };
  };
  const struct {
    Change change;
    RankCount job;
    std::string problem;  // the start of the only one; empty for none
  } rows[] = {
      {gpu("NVIDIA H20", 90, 120402, 91900), {}, "warning GPU libraries: on the H20"},
      {gpu("NVIDIA H20", 90, 120405, 91900), {}, ""},
      {gpu("NVIDIA H200", 90, 120402, 91900), {}, ""},
      {gpu("H100", 90, 130600, 91900), {}, "warning GPU libraries: cuBLASLt 13.6.0"},
      {gpu("H100", 90, 130500, 90600), {}, ""},
      {gpu("H100", 90, 120205, 90501), {}, "warning GPU libraries: attention will use"},
      {gpu("H100", 90, 120205, 91001), {}, "warning GPU libraries: attention will use"},
      {gpu("H100", 90, 120205, 91002), {}, ""},
      {gpu("H100", 90, 120205, 0), {}, "warning GPU libraries: attention will use"},
      {gpu("A100", 80, 120205, 0), {}, ""},
      {gpu("H100", 90, 120205, 91900, 0), {}, "warning GPU libraries: a job cannot use several GPUs"},
      {gpu("H100", 90, 120205, 91900, 0), {2, 1}, "failed GPU libraries: a job cannot use several GPUs"},
      {gpu("H100", 90, 120205, 91900, 21801), {16, 2}, "warning GPU libraries: between HGX H100 hosts"},
      {gpu("H100", 90, 120205, 91900, 21801), {8, 1}, ""},
      {gpu("A100", 80, 120205, 91900, 21801), {16, 2}, ""},
      {[](GpuSurvey& s) { s.gpus[1].facts.name = "A100"; }, {}, "warning GPU: 1 x A100"},
      {[](GpuSurvey& s) { s.gpus[1].why_unusable = s.gpus[1].remedy = "old"; }, {}, "warning GPU: old"},
      {[](GpuSurvey& s) { s.gpus[0].health.corrected_errors = 40; }, {}, ""},
      {[](GpuSurvey& s) { s.gpus[1].health.uncorrected_errors = 2; },
       {},
       "failed GPU health: GPU 1 (0000:5d:00.0) has had 2 uncorrectable ECC errors"},
      {[](GpuSurvey& s) { s.gpus[0].health.remap_has_failed = true; }, {}, "failed GPU health: GPU 0"},
      {[](GpuSurvey& s) { s.gpus[0].health.remap_is_pending = true; }, {}, "warning GPU health: GPU 0"},
      {[](GpuSurvey& s) { s.gpus[0].health.is_slowed = true; }, {}, "warning GPU health: GPU 0"},
      {[](GpuSurvey& s) { s.gpus[0].bytes_of_others = 9 * kGiB; }, {}, "warning GPU health: GPU 0"},
      {[](GpuSurvey& s) { s.gpus[0].bytes_of_others = kGiB; }, {}, ""},
      {[](GpuSurvey& s) { s.gpus[1].out_of_reach = {0}; }, {}, "warning GPU peers: no peer access from GPU 1 to 0"},
  };
  for (const auto& row : rows) {
    GpuSurvey survey = two_good_gpus();
    row.change(survey);
    const std::string problems = problems_in(survey, row.job);
    EXPECT_TRUE(problems.starts_with(row.problem)) << "row " << &row - rows << ": " << problems;
    EXPECT_EQ(std::ranges::count(problems, '\n'), row.problem.empty() ? 0 : 1) << problems;
  }
}

}  // namespace
}  // namespace trireme::test
