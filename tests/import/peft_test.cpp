// An imported job trains and writes what its own tool would, whatever Trireme's defaults are.

#include "import/importing.h"

namespace trireme::test {
namespace {

using Peft = Importing;

const Words kTrainer = {"--", "--model_name_or_path", "org/model", "--data_path", "a.json"};

TEST_F(Peft, OnlyTheAdaptersTrainAndAreSaved) {
  const auto values = translated("", kTrainer + Words{"--lora_r", "4"});
  EXPECT_EQ(values.at("model.trainable_tokens"), "null");
  EXPECT_EQ(values.at("export.lora"), "adapter");
  EXPECT_EQ(values.at("optimizer.lr"), "5.0e-05");
  EXPECT_EQ(values.at("model.config"), "null");
  EXPECT_EQ(translated("", Words{"model.lora=null"} + kTrainer + Words{"--lora_r", "4"}).at("export.lora"), "auto");
}

TEST_F(Peft, ASavedTableIsUntied) {
  const auto values = translated("", kTrainer + Words{"--lora_r", "4", "--lora_modules_to_save", "lm_head"});
  EXPECT_EQ(values.at("model.config"), R"({"tie_word_embeddings":false})");
}

TEST_F(Peft, QloraIsTakenInEachToolsWords) {
  const Words lora = kTrainer + Words{"--lora_r", "4", "--optim", "paged_adamw_8bit"};
  for (const Words& flags : {Words{"--load_in_4bit"}, Words{"--quantization_bit", "4"}, Words{"--bits", "4"}}) {
    const auto values = translated("", lora + flags);
    EXPECT_EQ(values.at("model.quantize"), "nf4");
    EXPECT_EQ(values.at("optimizer.state_dtype"), "bf16");
  }
  EXPECT_TRUE(mentions(notices("", lora + Words{"--load_in_4bit"}), {"double quantisation", "bf16"}));
  EXPECT_TRUE(refused("", lora + Words{"--load_in_4bit", "--bnb_4bit_quant_type", "fp4"}, {"'fp4'", "nf4"}));
  EXPECT_TRUE(refused("", lora + Words{"--quantization_bit", "8"}, {"only to NF4"}));
}

TEST_F(Peft, TheBestIsTheModelOnlyIfTheToolLoadsIt) {
  const Words evaluating = kTrainer + Words{"--validation_file", "b.json", "--eval_strategy", "epoch"};
  EXPECT_EQ(translated("", evaluating + Words{"--save_strategy", "best"}).at("export.weights"), "last");
  EXPECT_EQ(translated("", evaluating + Words{"--load_best_model_at_end"}).at("export.weights"), "best");
}

}  // namespace
}  // namespace trireme::test
