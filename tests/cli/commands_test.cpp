#include "cli/program.h"

namespace trireme::test {
namespace {

// A job on text, for a model whose padding token is its EOS.
class TextJob : public Program {
 protected:
  TextJob() {
    write_config(R"("vocab_size": 500, "pad_token_id": 2, "eos_token_id": 2, "max_position_embeddings": 64)");
    folder_.write("rows.jsonl", R"({"prompt": "Who rows?", "response": " The crew, né 海."})"
                                "\n"
                                R"({"text": "Sails\u001b[2J"})");
    folder_.write("job.yaml", "model: {source: tiny, init: random, tokenizer: '" +
                                  golden("tokenizers/byte_fallback").string() + R"('}
data: {train: rows.jsonl}
train: {duration: 80ba}
optimizer: {lr: 1e-2}
output: out)");
  }
};

TEST_F(TextJob, AModelThatLearntOneAnswerGivesItAndStops) {
  ASSERT_TRUE(run({"train", "job.yaml"}).exited(0));
  const Words ask = {"generate", "out/model", "--prompt", "Who rows?"};
  EXPECT_EQ(run(ask + Words{"--temperature", "0"}).out, " The crew, né 海.\n");
  EXPECT_EQ(run(ask + Words{"--temperature", "0", "--json"}).json()["finish"].string(), "eos");
  EXPECT_EQ(run(ask + Words{"--max-tokens", "2", "--json"}).json()["ids"].items().size(), 2);

  const auto wild = [&](const char* seed) {
    return run(ask + Words{"--temperature", "5", "--top-p", "1", "--seed", seed}).out;
  };
  EXPECT_EQ(wild("1"), wild("1"));
  EXPECT_NE(wild("1"), wild("2"));

  EXPECT_TRUE(run(ask + Words{"--top-p", "0"}).exited(2, {"--top-p"}));
  EXPECT_TRUE(run(ask + Words{"--temperature", "nan"}).exited(2, {"--temperature"}));
  EXPECT_TRUE(run({"generate", "out/model", "--prompt", "\xff"}).exited(2, {"--prompt", "UTF-8"}));
  EXPECT_TRUE(run({"generate", "out/model", "--prompt", std::string(500, '~')}).exited(2, {"--prompt", "64"}));
}

TEST_F(TextJob, TheExportNamesTheEosThatItWasTrainedOn) {
  folder_.write("tiny/generation_config.json", R"({"eos_token_id": 7})");
  ASSERT_TRUE(run({"train", "job.yaml", "train.duration=1ba"}).exited(0));
  EXPECT_EQ(json("out/model/generation_config.json")["eos_token_id"].shown(), "[2,7]");
  EXPECT_EQ(json("out/model/config.json")["eos_token_id"].integer(), 2);
}

TEST_F(TextJob, DataShowsSamplesAsTheModelSeesThem) {
  const Outcome shown = run({"data", "job.yaml"});
  EXPECT_TRUE(mentions(shown.out,
                       {"Who rows?« The crew, né 海.</s>»", "Sails\\x1b[2J", "2 samples", "0 truncated", "lengths: "}));

  const std::vector<Json> lines = json_lines(run({"data", "job.yaml", "--json"}).out);
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0]["input_ids"].items().front().integer(), 1);
  EXPECT_EQ(lines[0]["labels"].items()[1].integer(), -100);
  EXPECT_EQ(lines[0]["labels"].items().back().integer(), 2);
  EXPECT_EQ(lines[1]["labels"].items()[1].integer(), lines[1]["input_ids"].items()[1].integer());
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(TextJob, EvalNeedsEvalData) {
  EXPECT_TRUE(run({"eval", "job.yaml"}).exited(2, {"data.eval is not set"}));
  EXPECT_TRUE(mentions(run({"eval", "job.yaml", "data.eval=rows.jsonl"}).out, {"loss ", "perplexity ", "accuracy "}));
}

TEST_F(Program, HelpAndVersionExit0AndAWrongCommand2) {
  EXPECT_TRUE(mentions(run({"--help"}).out, {"train", "plan", "eval", "generate", "data"}));
  EXPECT_TRUE(run({"--version"}).exited(0));
  EXPECT_TRUE(run({}).exited(2, {"no command"}));
  EXPECT_TRUE(run({"trian"}).exited(2, {"'trian' is not a command"}));
  EXPECT_TRUE(run({"train", "absent.yaml"}).exited(2, {"absent.yaml"}));
}

}  // namespace
}  // namespace trireme::test
