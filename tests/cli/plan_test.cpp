#include "cli/program.h"

namespace trireme::test {
namespace {

constexpr int64_t kParameters = 68'976'648'192;

// Llama 2 70B, from its config alone.
class Plan : public Program {
 protected:
  Plan() {
    write_config(R"("vocab_size": 32000, "hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80,
                    "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 4096)");
    folder_.write(
        "job.yaml",
        "model: {source: tiny}\ndata: {train: absent.jsonl, max_length: 4096}\ntrain: {batch: 32}\noutput: out");
  }

  Outcome plan(const Words& more) const {
    return run(Words{"plan", "job.yaml", "--device=a100-80gb", "--json"} + more);
  }
  static Words words_in(const Json& list) {
    Words words;
    for (const Json& word : list.items()) words.push_back(word.string());
    return words;
  }
};

TEST_F(Plan, CountsWhatArithmeticSaysForFullShardingWithOffload) {
  const Outcome outcome = plan({"--ranks=32", "--host-memory=1.1TB", "parallel.zero=3", "parallel.offload=optimizer",
                                "parallel.recompute=full"});
  ASSERT_TRUE(outcome.exited(0));
  const Json json = outcome.json();
  EXPECT_EQ(json["parameters"].integer(), kParameters);
  EXPECT_TRUE(json["fits"].boolean() && json["data_is_assumed"].boolean());
  ASSERT_EQ(json["ranks"].items().size(), 32);

  const Json rank = json["ranks"].items().back();
  constexpr double kShare = kParameters / 32.0;
  EXPECT_NEAR(rank["arena"]["weights"].number(), 2 * kShare, 1e6);
  EXPECT_NEAR(rank["offloaded"]["weights"].number(), 4 * kShare, 1e6);
  EXPECT_NEAR(rank["offloaded"]["gradients"].number(), 4 * kShare, 1e6);
  EXPECT_NEAR(rank["offloaded"]["optimizer"].number(), 8 * kShare, 1e6);
  EXPECT_EQ(json["node_bytes"].integer(), 8 * rank["host_bytes"].integer());
  EXPECT_EQ(json["checkpoint_bytes"].integer(), 12 * kParameters);
  // Two gathers in bf16 and a reduction in fp32; and four matmuls per weight, with recomputation.
  EXPECT_NEAR(json["traffic"]["shards"].number() / kParameters, 8 * 31.0 / 32, 0.1);
  EXPECT_NEAR(json["flops"].number() / (32.0 * 4096 * kParameters), 8, 0.3);
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(Plan, AJobThatDoesNotFitExits3AndEverySuggestionFits) {
  const Words job = {"--ranks=32", "parallel.zero=1", "parallel.recompute=none"};
  const Outcome outcome = plan(job);
  EXPECT_TRUE(outcome.exited(3, {"does not fit", "parallel.zero=3 parallel.recompute=full"}));
  EXPECT_FALSE(outcome.json()["fits"].boolean());
  ASSERT_FALSE(outcome.json()["suggestions"].items().empty());
  for (const Json& suggestion : outcome.json()["suggestions"].items()) {
    const Words ranks = {"--ranks=" + std::to_string(suggestion["ranks"].integer())};
    EXPECT_TRUE(plan(ranks + Words(job.begin() + 1, job.end()) + words_in(suggestion["overrides"])).exited(0))
        << suggestion.shown();
  }
}

TEST_F(Plan, TheHostCanBeWhatDoesNotFit) {
  const Words job = {"--ranks=8", "--host-memory=1TB", "parallel.zero=3", "parallel.offload=all"};
  EXPECT_TRUE(plan(job).exited(3, {"on a host", "optimizer.state_dtype=bf16"}));
  EXPECT_TRUE(plan(job + Words{"optimizer.state_dtype=bf16"}).exited(0));
}

TEST_F(Plan, AutoGivesWayToMemoryButNeverLowersPrecision) {
  const Json roomy = plan({"--ranks=32", "--device-memory=2TiB"}).json()["settings"];
  EXPECT_EQ(roomy["parallel.zero"].integer(), 1);
  EXPECT_EQ(roomy["parallel.recompute"].string(), "none");
  const Json tight = plan({"--ranks=32"}).json()["settings"];
  EXPECT_EQ(tight["parallel.zero"].integer(), 3);
  EXPECT_EQ(tight["parallel.recompute"].string(), "full");
  EXPECT_EQ(tight["train.master_dtype"].string(), "fp32");
}

TEST_F(Plan, OnGpusSelectiveRecomputationComesBeforeASmallerMicrobatch) {
  const Words job = {"--ranks=2", "parallel.zero=1", "train.batch=256", "--host-memory=8TiB"};
  const Json roomy = plan(job + Words{"--device-memory=8TiB", "parallel.recompute=selective"}).json();
  const int64_t bytes = roomy["ranks"].items().front()["device_bytes"].integer();
  const int64_t with_margin = bytes + bytes / 49;
  const Json tight =
      plan(job + Words{"--device-memory=" + std::to_string((with_margin >> 20) + 1) + "MiB"}).json()["settings"];
  EXPECT_EQ(tight["parallel.recompute"].string(), "selective");
  EXPECT_EQ(tight["train.microbatch_tokens"].integer(), 16384);
}

TEST_F(Plan, OnCpusLongSamplesGetSelectiveRecomputationUnlessTheJobSaysOtherwise) {
  const auto recompute = [&](const Words& more) {
    const Words roomy = {"plan", "job.yaml", "--device=cpu", "--host-memory=8TiB", "--json"};
    return run(roomy + more).json()["settings"]["parallel.recompute"].string();
  };
  EXPECT_EQ(recompute({"data.max_length=2048"}), "none");
  EXPECT_EQ(recompute({"data.max_length=4096"}), "selective");
  EXPECT_EQ(recompute({"data.max_length=4096", "parallel.recompute=none"}), "none");
}

TEST_F(Plan, SearchRanksLayoutsThatFit) {
  const Json json = plan({"--ranks=32", "--search"}).json();
  const std::vector<Json> layouts = json["layouts"].items();
  ASSERT_GT(layouts.size(), 3);
  EXPECT_FALSE(json["cost_model"].string().empty());
  EXPECT_LT(layouts.front()["estimated_seconds"].number(), layouts.back()["estimated_seconds"].number());
  EXPECT_TRUE(plan(Words{"--ranks=32"} + words_in(layouts.front()["overrides"])).exited(0));
  EXPECT_TRUE(plan({"--ranks=1", "--search"}).exited(3));
}

TEST_F(Plan, TheTextMarksAllowancesAndShowsThePipeline) {
  const Outcome outcome = run({"plan", "job.yaml", "train.device=cuda", "--ranks=64", "parallel.tensor=8",
                               "parallel.pipeline=4", "parallel.interleave=2"});
  EXPECT_TRUE(mentions(outcome.out, {"64 x h100 on 8 nodes", "ranks 48-63", "(allowance)", "bubble",
                                     "every send meets a receive", "The job fits."}));
}

TEST_F(Plan, TimesAnUpdateAndTheRun) {
  const Words job = {"--ranks=8", "--device-memory=8TiB", "--host-memory=8TiB"};
  const Json json = plan(job + Words{"train.duration=1e9tok"}).json();
  // Nothing here outlasts the matmuls, which run at half of an A100's 312 TFLOP/s.
  const double seconds = json["flops"].number() / (8 * 156e12);
  EXPECT_NEAR(json["estimated_seconds"].number(), seconds, 1e-6);
  EXPECT_EQ(json["updates"].integer(), 7630);  // of 32 x 4,096 tokens
  EXPECT_NEAR(json["estimated_run_seconds"].number(), 7630 * seconds, 1);
  EXPECT_FALSE(json["faster_layout"]);

  const Words text = Words{"plan", "job.yaml", "--device=a100-80gb"} + job;
  EXPECT_TRUE(
      mentions(run(text + Words{"train.duration=1000ba"}).out, {"s per update and 13 hours for 1,000 updates"}));
  EXPECT_TRUE(mentions(run(text + Words{"train.duration=1ep"}).out, {"an epoch's length needs the data"}));
}

TEST_F(Plan, CountsTheUpdatesThatTrainingMakes) {
  for (const std::string duration : {"3ba", "0.5ep", "2ep"}) {
    const Words keys = {"train.duration=" + duration, "output=out" + duration};
    ASSERT_TRUE(run(golden_job("train") + keys).exited(0));
    const Json status = json("out" + duration + "/status.json");
    EXPECT_EQ(run(golden_job("plan") + keys + Words{"--json"}).json()["updates"].integer(),
              status["last_update"].integer());
  }
}

TEST_F(Plan, PointsToALayoutThatIsMuchFaster) {
  // Tensor groups of 8 on nodes of 4 cross the network in every block.
  const Words cluster = {"--ranks=8", "--ranks-per-node=4", "--device-memory=8TiB", "--host-memory=8TiB"};
  const Json slow = plan(cluster + Words{"parallel.tensor=8"}).json();
  ASSERT_TRUE(slow["faster_layout"]);
  const Json fast = plan(cluster + words_in(slow["faster_layout"]["overrides"])).json();
  EXPECT_LT(1.3 * fast["estimated_seconds"].number(), slow["estimated_seconds"].number());
  EXPECT_FALSE(fast["faster_layout"]);
}

TEST_F(Plan, OffersLoraAndTheThreeBf16KeysWhereOnlyTheyKeepTheHardware) {
  // The 8 devices hold 10 bytes a parameter, and the host none.
  const Words cluster = {"--ranks=8", "--device-memory=100GB", "--host-memory=100GB"};
  const Outcome outcome = plan(cluster);
  EXPECT_TRUE(outcome.exited(3, {"\n  optimizer.state_dtype=bf16 train.gradient_dtype=bf16 train.master_dtype=bf16  (",
                                 "\n  model.lora.rank=16  (", "\n  on 32 ranks"}));
  const Json lora = outcome.json()["suggestions"].items().at(1);
  EXPECT_TRUE(lora["changes_result"].boolean());
  const Json planned = plan(cluster + words_in(lora["overrides"])).json();
  EXPECT_TRUE(planned["fits"].boolean());
  EXPECT_EQ(planned["ranks"].items().front()["device_bytes"].integer(), lora["device_bytes"].integer());
  EXPECT_EQ(plan(cluster + Words{"model.pretrained=false"}).err.find("lora"), std::string::npos);
}

TEST_F(Plan, DevicesWithoutABackEndGetMemoryAndNoTimes) {
  for (const std::string device : {"RTX 4090", "b200", "mi300x", "gaudi2", "trainium"}) {
    const bool runs = device == "RTX 4090" || device == "b200";
    const Words command = {"plan", "job.yaml", "--device=" + device, "--device-memory=8TiB", "--host-memory=8TiB"};
    const Json json = run(command + Words{"--json"}).json();
    EXPECT_EQ(json["memory_only"].boolean(), !runs) << device;
    EXPECT_EQ(static_cast<bool>(json["estimated_seconds"]), runs) << device;
    EXPECT_EQ(run(command).out.find("memory arithmetic only") == std::string::npos, runs) << device;
  }
  const Json search = run({"plan", "job.yaml", "--device=mi300x", "--ranks=8", "--search", "--json"}).json();
  const std::vector<Json> layouts = search["layouts"].items();
  ASSERT_GT(layouts.size(), 1);
  EXPECT_LT(layouts.front()["device_bytes"].integer(), layouts.back()["device_bytes"].integer());
}

TEST_F(Plan, TracesNoMoreRanksOfALargerCluster) {
  write_config(R"("vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
                  "num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 4096)");
  const auto on = [&](int ranks) {
    return plan({"--ranks=" + std::to_string(ranks), "train.batch=" + std::to_string(ranks), "data.max_length=64",
                 "parallel.tensor=2", "parallel.pipeline=2", "parallel.zero=3", "parallel.shard_group=4"})
        .json();
  };
  const Json whole = on(256);
  const Json sampled = on(2560);
  EXPECT_EQ(whole["traced_ranks"].integer(), 256);
  EXPECT_EQ(sampled["traced_ranks"].integer(), 256);
  EXPECT_EQ(sampled["ranks"].items().size(), 2560);
  EXPECT_NEAR(sampled["flops"].number() / whole["flops"].number(), 10, 1e-9);
}

TEST_F(Plan, WrongOptionsExit2) {
  EXPECT_TRUE(plan({"--ranks=24", "parallel.tensor=12"}).exited(2, {"parallel.tensor", "1, 2, 4, 8, 16, 32 or 64"}));
  EXPECT_TRUE(plan({"--host-memory=lots"}).exited(2, {"--host-memory", "'lots'"}));
  EXPECT_TRUE(plan({"train.device=cpu"}).exited(2, {"train.device", "a100-80gb"}));
  EXPECT_TRUE(run({"plan", "job.yaml", "--device=tpu"}).exited(2, {"'tpu'", "h100"}));
}

}  // namespace
}  // namespace trireme::test
