// What the importers assume where a job is silent, and what they say of jobs and keys that they do not take.

#include "importing.h"

namespace trireme::test {
namespace {

using LibraryDefaults = Importing;

const Words kFlags = {"--", "--model_name_or_path", "a/b", "--train_file", "rows.jsonl"};

TEST_F(LibraryDefaults, TrlsFlagsBringItsOwn) {
  auto job = translated("", kFlags + Words{"--use_peft"});
  EXPECT_EQ(std::stod(job["optimizer.lr"]), 2e-5);
  EXPECT_EQ(job["train.precision"], "bf16");
  EXPECT_EQ(job["data.max_length"], "1024");
  EXPECT_TRUE(mentions(notices("", kFlags + Words{"--packing"}), {"TRL", "--learning_rate 2e-5"}));

  job = translated("", kFlags + Words{"--use_peft", "--learning_rate=1e-3", "--bf16=false", "--max_seq_length=64"});
  EXPECT_EQ(std::stod(job["optimizer.lr"]), 1e-3);
  EXPECT_EQ(job["train.precision"], "fp32");
  EXPECT_EQ(job["data.max_length"], "64");
  EXPECT_EQ(std::stod(translated("", kFlags)["optimizer.lr"]), 5e-5);
}

TEST_F(LibraryDefaults, OptimumNeuronsComeBeforeTrls) {
  auto job = translated("", kFlags + Words{"--use_peft", "--use_xser", "--gradient_accumulation_steps=4"}, 2);
  EXPECT_EQ(job["train.batch"], "8");
  EXPECT_EQ(job["train.loss_group"], "4");
  EXPECT_EQ(job["parallel.zero"], "1");
  EXPECT_EQ(std::stod(job["optimizer.lr"]), 5e-5);
}

using Refusals = Importing;

TEST_F(Refusals, SuggestNoKeyThatIsItselfRefused) {
  const Outcome outcome = run(Words{"import"} + kFlags + Words{"--train_batch_size=4", "--num_epoch=1", "--use_dorra"});
  EXPECT_TRUE(outcome.exited(2, {"did you mean"}));
  for (const char* key : {"batch_size", "micro_batch_size", "use_dora"})
    EXPECT_EQ(outcome.err.find(std::string("did you mean --") + key), std::string::npos) << outcome.err;
}

TEST_F(Refusals, NameAxolotl) {
  EXPECT_TRUE(refused("base_model: a/b\ndatasets: [{path: c/d}]\nlearning_rate: 1e-4\n", {}, {"job.yaml", "axolotl"}));
}

using Overrides = Importing;

TEST_F(Overrides, MayBeTemplates) {
  for (const std::string text : {"{% set a = false %}", "{{ a }}", "[INST] {{ a['b'] }}"})
    EXPECT_TRUE(mentions(translated("", Words{"data.chat_prelude=" + text} + kFlags)["data.chat_prelude"], {text}));
}

}  // namespace
}  // namespace trireme::test
