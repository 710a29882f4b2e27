// The commands on one GPU: the simulated one of tests/device/cuda_simulator, which is built where there is a toolkit.

#include <algorithm>
#include <string_view>

#include "cli/program.h"
#include "device/host_device.h"
#include "model/config.h"
#include "plan/footprint.h"
#include "train/gpu_monitor.h"

namespace trireme::test {
namespace {

using NoGpu = Program;

TEST_F(NoGpu, CudaIsRefusedAndAutoSaysWhyItTookTheCpu) {
  const ScopedVariable module("TRIREME_CUDA_MODULE", (folder_ / "absent.so").string());
  EXPECT_TRUE(run(golden_job("train") + Words{"train.device=cuda"}).exited(2, {"train.device", "absent.so"}));
  EXPECT_FALSE(fs::exists(folder_ / "out"));
  EXPECT_TRUE(run(golden_job("eval")).exited(0, {"device: cpu", "no GPU is used", "absent.so"}));
}

class BusyGpu final : public HostDevice {
 public:
  DeviceInfo info() const override {
    return {.workspace_bytes = 1 << 30,
            .memory_bytes = int64_t{80} << 30,
            .free_bytes = int64_t{30} << 30,
            .peak_bf16_flops = 1e6,
            .peak_fp32_flops = 1e5};
  }

 private:
  void launch(const Op& /*op*/) override {}
};

TEST(GpuFacts, APlanLeavesOutWhatOtherProgramsHold) {
  const Cluster cluster{.device = profile_of(BusyGpu().info())};
  EXPECT_TRUE(mentions(describe_shortfall({.device_peak = int64_t{40} << 30, .fits_devices = false}, cluster),
                       {"needs 40.0 GiB on a device that has 31.6 GiB free", "other programs hold 48.4 GiB"}));
}

TEST(GpuFacts, MfuIsOfAllRanksAtThePeakOfTheirPrecision) {
  const std::vector<int32_t> ids = {1, 2, 3};
  SampleSet samples;
  samples.add(ids, ids, 3);
  const BusyGpu gpu;
  const StepSettings settings{.architecture = read_model_config(golden("models/qwen2/config.json")).architecture,
                              .layout = {.ranks = 4},
                              .dtypes = {.compute = DType::kBF16}};
  JsonValue fields;
  GpuMonitor(gpu, settings).add_fields({}, std::vector{samples[0]}, 0.5, fields);
  const Json record = Json::parse(json_text(fields), "the record", "unused");
  EXPECT_GT(record["model_flops"].number(), 0);
  EXPECT_DOUBLE_EQ(record["mfu"].number(), record["model_flops"].number() / 2e6);
  EXPECT_EQ(record["device_bytes_in_use"].integer(), int64_t{50} << 30);
}

class Gpu : public Program {
 protected:
  void SetUp() override {
    if (std::string_view(SIMULATED_MODULE).empty())
      GTEST_SKIP() << "the simulated GPU needs the CUDA toolkit's headers";
  }

  // The simulated kernels are slow, so it is as small as can be.
  Words job(const std::string& command, const std::string& output = "out") const {
    return golden_job(command, output) +
           Words{"model.source=" + model_.string(), "model.init=random",      "data.train=" + rows_.string(),
                 "data.eval=" + rows_.string(),     "train.batch=2",          "train.duration=2ba",
                 "train.microbatch_tokens=8",       "schedule.name=constant", "schedule.warmup=0ba"};
  }

  double eval_loss(const std::string& output) const { return status(output)["eval_loss"].number(); }

  ScopedVariable module_{"TRIREME_CUDA_MODULE", SIMULATED_MODULE};
  ScopedVariable visible_{"CUDA_VISIBLE_DEVICES", "0"};
  ScopedVariable self_test_{"TRIREME_SELF_TEST", "skip"};  // which has tests of its own
  fs::path model_ = folder_
                        .write("tiny/config.json", R"({"model_type": "llama", "vocab_size": 16, "hidden_size": 16,
      "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.2})")
                        .parent_path();
  fs::path rows_ = folder_.write("rows.jsonl", "{\"input_ids\": [1, 5, 9, 4, 2, 7]}\n{\"input_ids\": [3, 8, 6, 15]}\n");
};

TEST_F(Gpu, TrainsAsTheCpuDoesAndResumesWithOffloadToTheSameBits) {
  ASSERT_TRUE(run(job("train", "cpu") + Words{"train.device=cpu"}).exited(0, {"device: cpu"}));
  const Words options = {"train.deterministic=true", "parallel.offload=all", "checkpoint.every=1ba"};
  ASSERT_TRUE(run(job("train") + options).exited(0, {"device: cuda", "GPU memory:", "TRIREME_SELF_TEST is skip"}));
  EXPECT_TRUE(mentions(read_file(folder_ / "out/job.yaml"), {"device: cuda", "background: true"}));
  EXPECT_NEAR(eval_loss("out"), eval_loss("cpu"), 1e-4);

  const Json step = events("step").back();
  EXPECT_GT(step["device_bytes_in_use"].number(), 0);
  EXPECT_GT(step["model_flops"].number(), 6 * 10 * 2 * 7 * 16 * 16);
  EXPECT_FALSE(events("step", "cpu").back()["model_flops"]);
  const Json memory = status()["ranks"].items().front();
  const Json planned = run(job("plan") + options + Words{"--json"}).json()["ranks"].items().front();
  EXPECT_EQ(memory["arena_bytes"].number(), planned["arena_bytes"].number());
  EXPECT_EQ(memory["planned_device_bytes"].number(), planned["device_bytes"].number());
  EXPECT_LE(memory["device_bytes_in_use"].number(), planned["device_bytes"].number());

  const Words resumed = job("train", "resumed") + options;
  ASSERT_TRUE(run(resumed + Words{"train.duration=1ba"}).exited(0));
  ASSERT_TRUE(run(resumed).exited(0, {"resuming"}));
  EXPECT_EQ(weights("resumed"), weights());

  // The CPU's checkpoint goes on here, with the optimizer offloaded.
  const Words moved = job("train", "moved") + Words{"checkpoint.every=1ba"};
  ASSERT_TRUE(run(moved + Words{"train.duration=1ba", "train.device=cpu"}).exited(0));
  ASSERT_TRUE(run(moved + Words{"train.deterministic=true", "parallel.offload=optimizer"}).exited(0, {"device: cuda"}));
  EXPECT_NEAR(eval_loss("moved"), eval_loss("cpu"), 1e-4);
}

TEST_F(Gpu, EvaluatesAndGeneratesAsTheCpuDoes) {
  const Words eval = job("eval") + Words{"--json"};
  const Outcome scored = run(eval + Words{"train.device=cuda"});
  ASSERT_TRUE(scored.exited(0, {"device: cuda"}));
  EXPECT_NEAR(scored.json()["loss"].number(), run(eval + Words{"train.device=cpu"}).json()["loss"].number(), 1e-5);

  const Words generate = {"generate",
                          golden("models/qwen2").string(),
                          "--tokenizer",
                          golden("tokenizers/word_level").string(),
                          "--prompt=a",
                          "--max-tokens=3",
                          "--precision=fp32",
                          "--temperature=0",
                          "--json"};
  const Outcome sampled = run(generate);
  ASSERT_TRUE(sampled.exited(0, {"device: cuda"}));
  EXPECT_EQ(sampled.out, run(generate + Words{"--device=cpu"}).out);
}

class GpuFamily : public Gpu, public ::testing::WithParamInterface<const char*> {};

// The CPU is held to PyTorch on the same models. A sample of 34 tokens is past their windows and original lengths.
TEST_P(GpuFamily, TrainsAndGeneratesAsTheCpuDoes) {
  const std::string model = GetParam();
  std::string ids = "1";
  for (int t = 1; t < 34; ++t) ids += ", " + std::to_string(t * t % 61);
  folder_.write("long.jsonl", R"({"input_ids": [)" + ids + R"(], "labels": [)" + ids + "]}");
  const Words training =
      golden_job("train", "out", model) +
      Words{"data.train=long.jsonl", "data.eval=null", "train.batch=1", "train.duration=2ba", "schedule.warmup=0ba"};
  const Words lora = model.starts_with("lora") ? Words{"model.lora={rank: 2, alpha: 5}"} : Words{};
  ASSERT_TRUE(run(training + lora).exited(0, {"device: cuda"}));
  ASSERT_TRUE(run(training + lora + Words{"train.device=cpu", "output=cpu"}).exited(0));
  for (const char* key : {"loss", "grad_norm"}) {
    const double expected = events("step", "cpu").back()[key].number();
    EXPECT_NEAR(events("step").back()[key].number(), expected, 1e-4 * expected) << key;
  }
  if (model.ends_with("bert")) return;
  const Words generate = {"generate",
                          (golden("models") / model).string(),
                          "--tokenizer",
                          golden("tokenizers/word_level").string(),
                          "--prompt=a",
                          "--max-tokens=2",
                          "--precision=fp32",
                          "--temperature=0",
                          "--json"};
  const Outcome sampled = run(generate);
  ASSERT_TRUE(sampled.exited(0, {"device: cuda"}));
  EXPECT_EQ(sampled.out, run(generate + Words{"--device=cpu"}).out);
}

INSTANTIATE_TEST_SUITE_P(Families, GpuFamily,
                         ::testing::Values("gemma2", "gemma3", "smollm3", "phi3", "ministral3", "modernbert",
                                           "wrapped_qwen3_vl", "lora_gemma2", "lora_phi3", "lora_modernbert",
                                           "qwen3_5_moe", "qwen3_moe", "gpt_oss", "gemma4_e", "gemma4_moe",
                                           "lora_qwen3_5", "lora_gpt_oss"),
                         [](const auto& each) { return each.param; });

TEST_F(Gpu, AJobThatDoesNotFitItsMemoryExits3) {
  const ScopedVariable memory("SIMULATED_MEMORY_MIB", "1500");
  EXPECT_TRUE(run(job("eval")).exited(3, {"does not fit", "on a device that has 1.46 GiB"}));
}

// As when the free memory is in pieces, or another program has just taken some.
TEST_F(Gpu, PlansAgainIfTheArenaCannotBeHad) {
  // The buffers are for 2,048 tokens, and the simulated kernels get only these few.
  const Words options = {"train.microbatch_tokens=2048", "train.duration=1ba", "model.config.intermediate_size=1024",
                         "model.config.num_hidden_layers=3", "train.precision=fp32"};
  const Json planned = run(job("plan") + options + Words{"--json"}).json();
  ASSERT_GT(planned["ranks"].items().front()["arena_bytes"].integer(), 64 << 20);

  const ScopedVariable largest("SIMULATED_LARGEST_MIB", "64");
  EXPECT_TRUE(run(job("train") + options).exited(0, {"out of GPU memory", "planning again"}));
  EXPECT_LE(status()["ranks"].items().front()["arena_bytes"].integer(), 64 << 20);
  EXPECT_TRUE(run(job("train", "fixed") + options + Words{"parallel.recompute=none"})
                  .exited(3, {"out of GPU memory", "of 8.00 GiB is free"}));
  EXPECT_FALSE(fs::exists(folder_ / "fixed"));
}

TEST_F(Gpu, ProfilesByEventsAndTrainsTheSame) {
  ASSERT_TRUE(run(job("train", "plain") + Words{"train.deterministic=true"}).exited(0));
  ASSERT_TRUE(run(job("train") + Words{"train.deterministic=true", "--profile"}).exited(0, {"NormBackward"}));
  EXPECT_EQ(weights(), weights("plain"));
  // The simulated clock gives each of our kernels the same time, which the host's clock would not.
  const std::vector<Json> ops = json("out/profile/rank-0.json")["ops"].items();
  const Json rope = *std::ranges::find(ops, "Rope", [](const Json& op) { return op["name"].string(); });
  EXPECT_NEAR(rope["seconds"].number() / rope["calls"].number(), 0x1p-7 / 1000, 1e-8);
}

}  // namespace
}  // namespace trireme::test
