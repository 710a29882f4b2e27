// Mixtures of experts, through the program. tests/step holds their arithmetic to PyTorch.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "cli/long_run.h"
#include "store/weight_files.h"

namespace trireme::test {
namespace {

constexpr const char* kQwen30B =
    R"({"model_type": "qwen3_moe", "vocab_size": 151936, "hidden_size": 2048, "head_dim": 128,
  "num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4, "num_experts": 128,
  "num_experts_per_tok": 8, "moe_intermediate_size": 768})";

class Experts : public LongRun {
 protected:
  static Words job(const std::string& command, const std::string& model, const std::string& output = "out") {
    return golden_job(command, output, model) + Words{"export.dtype=fp32"};
  }

  Outcome plan_30b(const Words& more) const {
    folder_.write("large/config.json", kQwen30B);
    folder_.write("large.yaml", "model: {source: large}\ndata: {train: absent.jsonl, max_length: 4096}");
    return run(Words{"plan", "large.yaml", "--device=h100", "--json"} + more);
  }

  std::vector<std::string> adapters_of(const std::string& model, const Words& more) const {
    EXPECT_TRUE(run(job("train", model) + more + Words{"train.duration=1ba", "--overwrite=always"}).exited(0));
    std::vector<std::string> names;
    const SafetensorsFile file(folder_ / "out/model/adapter_model.safetensors");
    for (const StoredTensor& tensor : file.tensors()) names.push_back(tensor.name);
    return names;
  }
};

TEST_F(Experts, ACheckpointResumesInOtherLayoutsAndTheLoadIsReported) {
  const Words saving = {"checkpoint.every=2ba", "checkpoint.keep=all"};
  ASSERT_TRUE(run(job("train", "qwen3_moe", "one")).exited(0));
  const Words spread = {"--ranks=4", "parallel.expert=2", "parallel.zero=3"};
  {
    const ScopedVariable transport("TRIREME_TRANSPORT", "mpi");
    ASSERT_TRUE(run(job("train", "qwen3_moe") + saving + spread).exited(0));
  }
  EXPECT_EQ(
      run(job("plan", "qwen3_moe") + spread + Words{"--json"}).json()["ranks"].items()[3]["arena_bytes"].integer(),
      status()["ranks"].items()[3]["arena_bytes"].integer());
  int64_t update = 4;
  for (const Words& layout :
       {Words{"--ranks=8", "parallel.expert=2", "parallel.tensor=2", "parallel.pipeline=2"}, Words{}}) {
    rewind_to(std::exchange(update, 8));
    ASSERT_TRUE(run(job("train", "qwen3_moe") + saving + layout).exited(0, {"resuming"}));
  }
  for (size_t i = 0; i < 10; ++i) {
    for (const char* key : {"loss", "grad_norm", "balancing_loss", "expert_load_max", "experts_idle"}) {
      const double wanted = events("step", "one").at(i)[key].number();
      EXPECT_NEAR(events("step").at(i)[key].number(), wanted, 1e-4 * wanted) << key << " " << i;
    }
  }
  EXPECT_GT(events("step")[0]["expert_load_max"].number(), 1);
  EXPECT_TRUE(mentions(read_file(folder_ / "out/report.html"), {R"("load":{"first":1)", R"("balancing":{"first":1)"}));
}

TEST_F(Experts, TheBalancingLossFollowsTheConfigUnlessTheJobSays) {
  const auto first_update = [&](const std::string& model, const Words& more) {
    EXPECT_TRUE(run(job("train", model) + more + Words{"train.duration=1ba", "--overwrite=always"}).exited(0));
    return events("step").front();
  };
  const Json plain = first_update("mixtral", {});
  const Json balanced = first_update("mixtral", {"model.balancing_loss=always", "model.config.router_aux_loss_coef=2"});
  EXPECT_FALSE(plain["balancing_loss"]);
  EXPECT_EQ(balanced["loss"].number(), plain["loss"].number());
  EXPECT_NE(balanced["grad_norm"].number(), plain["grad_norm"].number());
  EXPECT_EQ(first_update("mixtral", {"model.balancing_loss=2"})["grad_norm"].number(), balanced["grad_norm"].number());
  EXPECT_FALSE(first_update("qwen3_moe", {"model.balancing_loss=0"})["balancing_loss"]);
  EXPECT_FALSE(first_update("qwen3", {"model.balancing_loss=always"})["expert_load_max"]);
  EXPECT_TRUE(
      run(job("plan", "qwen3") + Words{"model.balancing_loss=1"}).exited(2, {"model.balancing_loss", "no experts"}));
}

TEST_F(Experts, TargetsReachThemAsInPeft) {
  using ::testing::Contains, ::testing::HasSubstr, ::testing::Not;
  const auto of_experts = Contains(HasSubstr(".experts."));
  EXPECT_THAT(adapters_of("gpt_oss", {"model.lora={}"}), of_experts);
  EXPECT_THAT(adapters_of("gpt_oss", {"model.lora.dropout=0.1", "model.expert_adapters=as_peft"}), Not(of_experts));
  EXPECT_THAT(adapters_of("mixtral", {"model.lora={}", "model.expert_adapters=as_peft"}), of_experts);
  EXPECT_THAT(adapters_of("qwen3_moe", {"model.lora.targets=[down_proj]"}), of_experts);
  EXPECT_THAT(adapters_of("gemma4_moe", {"model.lora.targets=[up_proj, down_proj]"}), Not(of_experts));

  const auto refused = [&](const std::string& model, const std::string& key,
                           std::initializer_list<std::string_view> words) {
    return run(job("plan", model) + Words{key}).exited(2, words);
  };
  EXPECT_TRUE(refused("gpt_oss", "model.lora.dropout=0.1", {"model.lora", "experts", "dropout to 0"}));
  EXPECT_TRUE(refused("gpt_oss", "model.lora.targets=[down_proj]", {"'down_proj'", "mlp.experts.down_proj"}));
  EXPECT_TRUE(refused("qwen3_moe", "model.lora.targets=[up_proj]", {"gate_proj and up_proj", "name both"}));
}

TEST_F(Experts, ALargeModelFitsSixteenGpusOrWithAdaptersOne) {
  const Outcome full = plan_30b({"--ranks=16", "parallel.expert=8"});
  ASSERT_TRUE(full.exited(0));
  EXPECT_EQ(full.json()["parameters"].integer(), 30'532'122'624);
  EXPECT_GT(full.json()["traffic"]["experts"].number(), 0);
  EXPECT_TRUE(plan_30b({"model.lora={}"}).exited(0));

  EXPECT_TRUE(plan_30b({"--ranks=24", "parallel.expert=3", "parallel.tensor=4"})
                  .exited(2, {"128 experts", "1, 2, 4, 8, 16 or 32"}));
  EXPECT_TRUE(
      plan_30b({"--ranks=12", "parallel.expert=8"}).exited(2, {"12 data-parallel ranks", "--ranks 8", "1, 2 or 4"}));
}

TEST_F(Experts, LatentAttentionAndMambaAreRefusedByName) {
  for (const auto& [type, name] : {std::pair{"deepseek_v3", "latent attention"}, {"nemotron_h", "Mamba"}}) {
    folder_.write("other/config.json", fmt::format(R"({{"model_type": "{}"}})", type));
    EXPECT_TRUE(run(job("plan", "qwen3") + Words{"model.source=other"}).exited(2, {type, name}));
  }
}

}  // namespace
}  // namespace trireme::test
