#include "job/inputs.h"

#include "job/job_file.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

// The shapes of golden("models/llama3_1").
constexpr const char* kWholeConfig =
    "model.config={model_type: llama, vocab_size: 67, hidden_size: 32, intermediate_size: 24, num_hidden_layers: 2, "
    "num_attention_heads: 8, num_key_value_heads: 2, max_position_embeddings: 4096, rms_norm_eps: 0.5}";

Job job_with(const std::vector<std::string>& assignments) {
  Job job{.file = "job.yaml"};
  for (const std::string& assignment : assignments) apply_override(job, assignment);
  return job;
}

std::string golden_source(const char* model) { return "model.source=" + (golden("models") / model).string(); }

TEST(WholeConfig, IsANewModelWithNoSource) {
  const Job job = job_with({kWholeConfig, "model.init=random"});
  Inputs inputs(job, {});
  EXPECT_EQ(inputs.architecture().all<MlpSpec>().front()->width, 24);
  EXPECT_NE(inputs.weights(), nullptr);
  EXPECT_TRUE(refuses([&] { inputs.tokenizer(); }, {"model.tokenizer", "needs a tokenizer"}));

  for (const Job& partial : {job_with({kWholeConfig}), job_with({"model.config.hidden_size=8", "model.init=random"})})
    EXPECT_TRUE(refuses([&] { Inputs(partial, {}); }, {"model.source is not set", "model_type"}));
}

TEST(WholeConfig, StandsInForAbsentFilesOnlyInAPlan) {
  const TempFolder folder;
  const Job job = job_with({kWholeConfig, "model.source=" + (folder / "away").string(),
                            "model.tokenizer=" + (folder / "away/tokenizer.model").string()});
  Inputs inputs(job, {}, Inputs::Use::kPlan);
  EXPECT_EQ(inputs.architecture().depth(), 2);
  EXPECT_THROW(inputs.tokenizer(), MissingTokenizer);
  EXPECT_TRUE(refuses([&] { Inputs(job, {}); }, {"away", "neither a folder"}));
}

TEST(WholeConfig, ChangesSettingsButNotShapes) {
  const Job same = job_with({kWholeConfig, golden_source("llama3_1"), "model.lora={}"});
  const Architecture architecture = Inputs(same, {}).architecture();
  EXPECT_EQ(architecture.final_norm.epsilon, 0.5F);
  EXPECT_FALSE(architecture.has_new_tokens);

  const Job other = job_with({kWholeConfig, golden_source("llama3_1"), "model.config.num_hidden_layers=80"});
  EXPECT_TRUE(refuses([&] { Inputs(other, {}); }, {"blocks 80 against 2", "config.json", "model.config=null"}));
}

TEST(MaxLength, GoesPastTheConfigOnlyWherePositionsCan) {
  const auto length = [](std::vector<std::string> assignments) {
    assignments.emplace_back("data.max_length=9000");
    const Job job = job_with(assignments);
    return Inputs(job, {}).max_length();
  };
  const std::string llama = golden_source("llama2");
  EXPECT_EQ(length({llama, "model.extrapolate=true"}), 9000);
  EXPECT_TRUE(refuses([&] { length({llama}); }, {"9000 is more than"}));
  EXPECT_TRUE(refuses([&] { length({golden_source("gpt2"), "model.extrapolate=true"}); }, {"9000 is more than"}));
  const std::string dynamic = "model.config={rope_scaling: {rope_type: dynamic}}";
  EXPECT_TRUE(refuses([&] { length({llama, "model.extrapolate=true", dynamic}); }, {"9000 is more than"}));
}

}  // namespace
}  // namespace trireme::test
