// What a GPU would be asked to do, read off the ops of a real step on the trace device.

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "device/op_name.h"
#include "gpu/op_bytes.h"
#include "model/config.h"
#include "plan/resolve.h"
#include "step/rig.h"

namespace trireme::test {
namespace {

constexpr DType kBF16 = DType::kBF16;

constexpr const char* kQwen7B = R"({"model_type": "qwen2", "vocab_size": 152064, "hidden_size": 3584,
  "intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4})";
constexpr const char* kLlama8B = R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 4096,
  "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8})";
constexpr const char* kGpt2 =
    R"({"model_type": "gpt2", "vocab_size": 50257, "n_embd": 768, "n_layer": 2, "n_head": 12})";
constexpr const char* kBert =
    R"({"model_type": "bert", "vocab_size": 30522, "hidden_size": 768, "hidden_dropout_prob": 0,
  "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12})";

// A job with all its state in bf16, as `auto` resolves it for H100s.
class OnH100 {
 public:
  OnH100(const char* config, int64_t samples, int64_t length)
      : workload{.architecture = read_model_config(Json::parse(config, "config", "none")).architecture,
                 .max_length = length,
                 .batch = {samples, length},
                 .most_batch_tokens = samples * length} {
    job.train.master_dtype = job.train.gradient_dtype = job.optimizer.state_dtype = kBF16;
    const Architecture& a = workload.architecture;
    const std::vector<int32_t> ids(length);
    const std::vector<int32_t> channels(a.channels.size() * length);
    samples_.add({ids, ids, channels, a.head.fills_masks ? Prediction::kInPlace : Prediction::kNext});
  }

  Resolution plan() const { return resolve(job, workload, cluster); }

  std::vector<Sample> batch() const { return std::vector(workload.batch.samples, samples_[0]); }

  // Shows `see` each op of rank 0's second update, and returns its number of microbatches.
  int trace(const std::function<void(const Op&)>& see) const {
    TracedRank traced(plan().settings, 0);
    const std::vector<Sample> all = batch();
    traced.step.update(std::span(all).first(1), 0, 0);
    traced.device.on_launch = see;
    traced.step.update(all, 1, 0);
    return traced.step.passes().microbatches();
  }

  std::map<std::string, int64_t> launches() const {
    std::map<std::string, int64_t> counts;
    trace([&](const Op& op) { ++counts[std::string(name_of(op))]; });
    return counts;
  }

  Job job;
  Workload workload;
  Cluster cluster{.device = find_profile("h100"), .ranks_per_node = 8, .host_memory = int64_t{1} << 41};

 private:
  SampleSet samples_;
};

TEST(GpuTraffic, The7BBenchmarkMovesAtMost17TerabytesOutsideMatmulsAndAttention) {
  int64_t bytes = 0;
  OnH100(kQwen7B, 512, 1024).trace([&](const Op& op) { bytes += std::visit(OpBytes{}, op); });
  RecordProperty("terabytes", std::to_string(static_cast<double>(bytes) / 1e12));
  EXPECT_LE(bytes, 17e12);
}

TEST(GpuTraffic, Bf16GradientsMoveAtMost8BytesAParameterAndMicrobatch) {
  for (const int ranks : {1, 8}) {
    OnH100 run(kQwen7B, 512, 1024);
    run.cluster.ranks = ranks;
    run.job.parallel.zero = ranks == 1 ? 0 : 3;
    run.job.train.microbatch_tokens = 4096;
    int64_t bytes = 0;
    const int microbatches = run.trace([&](const Op& op) {
      if (const auto* matmul = std::get_if<op::Matmul>(&op); matmul != nullptr && matmul->transpose_a)
        bytes += matmul->out.bytes() * (matmul->accumulate ? 2 : 1);
      const auto* zero = std::get_if<op::Zero>(&op);
      if ((zero != nullptr && zero->out.rows == 1) || std::holds_alternative<op::Accumulate>(op))
        bytes += std::visit(OpBytes{}, op);
    });
    EXPECT_LE(bytes, 8 * ParameterTable(run.workload.architecture, 1).trained_count() * microbatches) << ranks;
  }
}

TEST(GpuTraffic, TheStreamIsAddedAndRoundedInTheNormsAndAUnitTakesOneLaunch) {
  for (const char* config : {kQwen7B, kBert}) {
    const OnH100 run(config, 1, 512);
    auto launches = run.launches();
    EXPECT_EQ(launches["Add"], 1) << "after the last block";
    EXPECT_EQ(launches["Copy"], 1) << "after the embedding";
    const auto units = std::ssize(ParameterTable(run.workload.architecture, 1).units());
    EXPECT_EQ(launches["SumSquares"], units);
    EXPECT_EQ(launches["AdamW"], units);
    EXPECT_LE(launches["Accumulate"], units);
  }
}

TEST(GpuTraffic, AnOddVocabularyLeavesEveryMatmulAligned) {
  for (const char* config : {kGpt2, kBert}) {
    for (const int tensor : {1, 4}) {
      OnH100 run(config, 64, 500);
      run.cluster.ranks = tensor;
      run.job.parallel.tensor = tensor;
      int matmuls = 0;
      run.trace([&](const Op& op) {
        const auto* matmul = std::get_if<op::Matmul>(&op);
        if (matmul == nullptr) return;
        ++matmuls;
        for (const Tensor& t : {matmul->out, matmul->a, matmul->b, matmul->bias})
          ASSERT_EQ(t.address % 16 + t.stride % 8 + t.cols % 8, 0) << t.rows << " x " << t.cols;
      });
      EXPECT_GT(matmuls, 0);
    }
  }
}

TEST(GpuTraffic, LogitsAreReadOnceAndWrittenOnceWhereARankHasThemAll) {
  auto launches = OnH100(kQwen7B, 4, 1024).launches();
  EXPECT_EQ(launches["SummariseLogits"], 0);
  EXPECT_GT(launches["CrossEntropyBackward"], 0);
}

TEST(GpuTraffic, AdaptersOnOneInputShareAllTheirMatmuls) {
  OnH100 run(kLlama8B, 1, 1024);
  run.workload.architecture.lora = {.rank = 16, .alpha = 32};
  run.job.parallel.recompute = Recompute::kNone;
  int64_t thin = 0;
  run.trace([&](const Op& op) {
    const auto* matmul = std::get_if<op::Matmul>(&op);
    if (matmul != nullptr && std::min({matmul->out.rows, matmul->out.cols, matmul->depth()}) <= 3 * 16) ++thin;
  });
  EXPECT_EQ(thin, 32 * 4 * 6) << "six for each of a block's four inputs";
}

TEST(GpuTraffic, TensorParallelismCutsItsTransfersIntoStripesAndSendsNoMore) {
  OnH100 run(kLlama8B, 8, 1024);
  run.cluster.ranks = 8;
  run.job.parallel.tensor = 8;
  run.job.train.microbatch_tokens = 8192;
  StepSettings settings = run.plan().settings;
  const auto transfers = [&] {
    TracedRank traced(settings, 0);
    traced.step.update(run.batch(), 0, 0);
    std::pair<int64_t, int64_t> calls_and_bytes;
    for (const auto& group : traced.record) {
      for (const GroupRecord::Call& call : group->calls)
        calls_and_bytes = {calls_and_bytes.first + 1, calls_and_bytes.second + call.bytes};
    }
    return calls_and_bytes;
  };
  const auto [calls, bytes] = transfers();
  settings.stripe_tokens = 0;
  EXPECT_EQ(transfers(), std::pair(calls - int64_t{32} * 6 * 3, bytes)) << "six of a block's ten, in four stripes each";
}

TEST(GpuPlan, HasRoomForCudnnsWorkspaceOnlyWhereCudnnIsUsed) {
  const auto scratch_mib = [](const char* device, bool deterministic) {
    OnH100 run(kLlama8B, 1, 32768);
    run.cluster.device = find_profile(device);
    run.job.train.deterministic = deterministic;
    int64_t bytes = 0;
    run.trace([&](const Op& op) {
      if (const auto* backward = std::get_if<op::AttentionBackward>(&op)) bytes = backward->scratch.bytes();
    });
    return bytes >> 20;
  };
  EXPECT_GE(scratch_mib("h100", false), 1924);
  EXPECT_LE(scratch_mib("h100", false), 2100);
  EXPECT_EQ(scratch_mib("h100", true), 516);
  EXPECT_EQ(scratch_mib("a100-80gb", false), 516);
}

TEST(GpuPlan, AutoLeavesAMarginAndTheJobsOwnChoiceNeedsNone) {
  OnH100 run(kQwen7B, 512, 1024);
  const Resolution roomy = run.plan();
  run.cluster.device.memory_bytes = roomy.footprint.device_peak + (100 << 20);
  EXPECT_LT(run.plan().footprint.device_peak, run.cluster.device.memory_bytes - (1 << 30));
  run.job = roomy.job;
  EXPECT_TRUE(run.plan().footprint.fits());
}

}  // namespace
}  // namespace trireme::test
