// scripts/gpu-check, at tiny sizes on the simulated GPU, and from its bundle.

#include <gmock/gmock.h>

#include <map>
#include <set>
#include <string_view>

#include "cli/program.h"

namespace trireme::test {
namespace {

using Statuses = std::map<std::string, std::string>;

class GpuCheck : public Program {
 protected:
  void SetUp() override {
    if (std::string_view(SIMULATED_NCCL).empty()) GTEST_SKIP() << "the stand-ins need the headers of CUDA and NCCL";
    if (run_command({"/bin/sh", "-c", "python3 --version"}).status != 0) GTEST_SKIP() << "the script needs Python";
  }

  // With a Python that has no PyTorch, whatever this machine has.
  Words check(const Words& words, const std::string& script = SCRIPT) const {
    const fs::path python = folder_.write("python", "#!/bin/sh\nexec python3 -S \"$@\"\n");
    fs::permissions(python, fs::perms::owner_all);
    return Words{script, "--tiny", "--out=found", "--python=" + python.string()} + words;
  }
  static std::string build() { return "--build=" + fs::path(path()).parent_path().parent_path().string(); }

  Json results() const { return json("found/results.json"); }
  Statuses statuses() const {
    Statuses found;
    const Json parts = results()["parts"];
    for (const std::string& name : parts.keys()) found[name] = parts[name]["status"].string();
    return found;
  }

  ScopedVariable module_{"TRIREME_CUDA_MODULE", SIMULATED_MODULE};
  ScopedVariable library_{"TRIREME_NCCL_LIBRARY", SIMULATED_NCCL};
  ScopedVariable visible_{"CUDA_VISIBLE_DEVICES", "0"};
  ScopedVariable self_test_{"TRIREME_SELF_TEST", "skip"};
};

TEST_F(GpuCheck, QuickRunsFromTheBundleAndLeavesTwoFiles) {
  const Outcome packed = run_command({SCRIPT, "bundle", build(), "--out=."});
  ASSERT_TRUE(packed.exited(0));
  EXPECT_TRUE(mentions(packed.out, {"tar -xzf gpu-bundle.tar.gz && trireme-gpu/scripts/gpu-check quick --out"}));
  ASSERT_TRUE(run_command({"/bin/tar", "-xzf", "gpu-bundle.tar.gz"}).exited(0));
  const Outcome outcome = run_command(check({"quick"}, folder_ / "trireme-gpu/scripts/gpu-check"));
  ASSERT_TRUE(outcome.exited(0)) << outcome.out;

  std::set<std::string> files;
  for (const auto& entry : fs::directory_iterator(folder_ / "found")) files.insert(entry.path().filename());
  EXPECT_THAT(files, ::testing::ElementsAre("logs.tar.gz", "results.json"));
  EXPECT_TRUE(mentions(run_command({"/bin/tar", "-tzf", "found/logs.tar.gz"}).out, {"logs/short-7b.log"}));
  EXPECT_TRUE(results()["passed"].boolean());
  EXPECT_EQ(statuses(), (Statuses{{"card", "ok"},
                                  {"self-test", "ok"},
                                  {"main-job", "ok"},
                                  {"resume", "ok"},
                                  {"short-0.5b", "ok"},
                                  {"short-0.5b-without-cudnn", "ok"},
                                  {"short-7b", "ok"},
                                  {"pytorch", "skipped"},
                                  {"nccl", "ok"},
                                  {"objectives", "ok"},
                                  {"short-gated-delta", "ok"},
                                  {"short-experts", "ok"},
                                  {"short-gemma4", "ok"},
                                  {"short-gpt-oss", "ok"}}));

  const auto facts = [&](const char* part) { return results()["parts"][part]["facts"]; };
  EXPECT_GT(facts("card")["copy_bytes_per_second"].number(), 0);
  EXPECT_EQ(facts("card")["cudnn_device"]["deviceName"].string(), "Simulated GPU");
  EXPECT_GT(facts("self-test")["worst_share_of_tolerance"]["AttentionBackward in fp32"].number(), 0);
  EXPECT_EQ(facts("main-job")["odd-vocabulary"]["steps"].items().size(), 2);
  EXPECT_GT(facts("short-0.5b")["attention_by_cudnn"].integer(), 0);
  EXPECT_GT(facts("short-0.5b")["ops_per_update"]["AdamW"]["ms"].number(), 0);
  EXPECT_GT(facts("short-7b")["planned_device_bytes"].number(), facts("short-7b")["device_bytes_in_use"].number());
}

TEST_F(GpuCheck, FailsWhereCudnnWasNotUsedOrTheLossDoesNotFall) {
  {
    const ScopedVariable refusal("SIMULATED_REFUSAL", "backward");
    const Outcome outcome = run_command(check({build(), "short-7b"}));
    EXPECT_TRUE(outcome.exited(1));
    EXPECT_TRUE(mentions(outcome.out, {"FAILED", "cuDNN computes all attention: it took"}));
  }
  const Outcome outcome = run_command(check({build(), "bench-0.5b", "nccl", "optimizer.lr=0", "data.shuffle=false"}));
  EXPECT_TRUE(outcome.exited(1));
  EXPECT_TRUE(mentions(read_file(folder_ / "found/summary.txt"), {"the loss does not fall", "ok      nccl"}));
}

// Opening a pipe that nobody writes to hangs, as a driver in trouble does.
TEST_F(GpuCheck, EndsWhatHangsAndGoesOnToTheLastPart) {
  ASSERT_TRUE(run_command({"/usr/bin/mkfifo", "hangs.so"}).exited(0));
  const ScopedVariable hanging("TRIREME_CUDA_MODULE", (folder_ / "hangs.so").string());
  Process running(check({build(), "quick", "--budget=2"}), folder_.path());
  EXPECT_TRUE(running.wait().exited(1));
  EXPECT_TRUE(running.family().empty());
  EXPECT_TRUE(results()["finished"].boolean());
  EXPECT_EQ(statuses().at("nccl"), "failed");
  EXPECT_EQ(results()["parts"]["card"]["checks"].items().front()["reason"].string(), "out of time");
}

}  // namespace
}  // namespace trireme::test
