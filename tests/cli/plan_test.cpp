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
  // Two gathers in bf16 and a reduction in fp32; and four products per weight, with recomputation.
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

TEST_F(Plan, WrongOptionsExit2) {
  EXPECT_TRUE(plan({"--ranks=32", "parallel.tensor=16"}).exited(2, {"parallel.tensor", "1, 2, 4 or 8"}));
  EXPECT_TRUE(plan({"--host-memory=lots"}).exited(2, {"--host-memory", "'lots'"}));
  EXPECT_TRUE(plan({"train.device=cpu"}).exited(2, {"train.device", "a100-80gb"}));
  EXPECT_TRUE(run({"plan", "job.yaml", "--device=tpu"}).exited(2, {"'tpu'", "h100"}));
}

}  // namespace
}  // namespace trireme::test
