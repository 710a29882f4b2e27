// DPO, reward models and classifiers, through the program.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/objective_goldens.h"

namespace trireme::test {
namespace {

class ObjectiveOracle : public ObjectiveGoldens, public ::testing::WithParamInterface<const char*> {};

TEST_P(ObjectiveOracle, FiguresAndEveryGradientInEveryLayout) {
  for (const Words& layout : {Words{}, Words{"--ranks=3", "parallel.zero=3", "parallel.recompute=full"},
                              Words{"--ranks=4", "parallel.tensor=2", "parallel.pipeline=2"}}) {
    SCOPED_TRACE(layout.size() > 1 ? layout[1] : "one rank");
    ASSERT_TRUE(run(job(GetParam()) + layout + Words{"--overwrite=always"}).exited(0));
    expect_same_as_oracle(GetParam());
    EXPECT_EQ(
        run(job(GetParam(), "plan") + layout + Words{"--json"}).json()["ranks"].items().back()["arena_bytes"].integer(),
        status()["ranks"].items().back()["arena_bytes"].integer());
  }
}

INSTANTIATE_TEST_SUITE_P(Goldens, ObjectiveOracle,
                         ::testing::Values("dpo_sigmoid", "dpo_ipo", "dpo_lora", "reward", "reward_lora",
                                           "classes_llama", "classes_bert", "classes_bert_lora", "classes_roberta",
                                           "classes_modernbert"),
                         [](const auto& each) { return each.param; });

class Objectives : public ObjectiveGoldens {
 protected:
  static Words on(const std::string& file) { return {"data.train=" + file, "data.eval=" + file}; }
  Json exported_config() const { return json("out/model/config.json"); }
  std::vector<Json> samples(const std::string& name, const std::string& file, const std::string& rows) const {
    folder_.write(file, rows);
    const Outcome shown = run(job(name, "data") + on(file) + Words{"--json"});
    EXPECT_TRUE(shown.exited(0));
    return json_lines(shown.out);
  }
};

// The reference is the starting model, and not the one that the run resumes from.
TEST_F(Objectives, DpoResumesToTheSameBitsAndCanBeMadeLonger) {
  ASSERT_TRUE(run(job("dpo_sigmoid", "train", "whole")).exited(0, {"ranked right", "margin"}));
  const Words saving = job("dpo_sigmoid") + Words{"checkpoint.every=1ba"};
  ASSERT_TRUE(run(saving + Words{"train.duration=1ba"}).exited(0));
  ASSERT_TRUE(run(saving).exited(0, {"resuming"}));
  EXPECT_EQ(weights(), weights("whole"));
}

TEST_F(Objectives, DpoHoldsNoSecondModel) {
  const auto bytes = [&](const Words& more) {
    const Words large = {"model.init=random", "model.config.hidden_size=1024", "model.config.intermediate_size=8192",
                         "--json"};
    return run(job("dpo_sigmoid", "plan") + large + more).json()["ranks"].items()[0]["arena_bytes"].number();
  };
  EXPECT_LT(bytes({}), 1.06 * bytes({"objective.name=auto", "data.columns={prompt: prompt, response: chosen}"}));
}

TEST_F(Objectives, EveryFormOfAPreferenceGivesTheSameSample) {
  const char* asked = R"({"role": "user", "content": "the cat"})";
  const char* good = R"({"role": "assistant", "content": "is red"})";
  const char* bad = R"({"role": "assistant", "content": "12"})";
  const std::vector<Json> all = samples("dpo_ipo", "rows.jsonl",
                                        fmt::format(R"({{"prompt": [{0}], "chosen": [{1}], "rejected": [{2}]}}
{{"chosen": [{0}, {1}], "rejected": [{0}, {2}]}}
{{"prompt": "the cat", "chosen": [{0}, {1}], "rejected": [{0}, {2}]}}
{{"conversations": [{{"from": "human", "value": "the cat"}}], "chosen": {{"from": "gpt", "value": "is red"}}, "rejected": {{"from": "gpt", "value": "12"}}}}
)",
                                                    asked, good, bad));
  ASSERT_EQ(all.size(), 4);
  for (const Json& each : all) EXPECT_EQ(each.raw(), all[0].raw());
}

TEST_F(Objectives, ATableGivesTheSamplesOfTheSameRowsAsJson) {
  const auto wanted = samples("classes_bert", "rows.jsonl",
                              "{\"text\": \"a cat\", \"label\": \"good\"}\n{\"text\": \"7\", \"label\": 0}\n");
  const auto table = samples("classes_bert", "rows.csv", "Reviews\r\n\r\nText;Label\r\na cat;GOOD \r\n;\r\n7;bad\r\n");
  ASSERT_EQ(table.size(), 2);
  for (size_t i = 0; i < 2; ++i) EXPECT_EQ(table[i].raw(), wanted[i].raw());
}

TEST_F(Objectives, ATextMayHaveNoneOfSeveralLabels) {
  const auto both = samples("classes_roberta", "rows.jsonl",
                            "{\"text\": \"a\", \"label\": []}\n{\"text\": \"a\", \"label\": [0, 0, 0]}\n");
  EXPECT_EQ(both.at(0).raw(), both.at(1).raw());
}

TEST_F(Objectives, DataOfTheWrongKindNamesTheObjectiveThatFits) {
  const auto rows = [](const char* kind) { return on(golden("objectives").string() + "/" + kind + ".jsonl"); };
  EXPECT_TRUE(run(job("dpo_sigmoid") + Words{"objective.name=auto"}).exited(2, {"texts.jsonl:1", "dpo or reward"}));
  EXPECT_TRUE(run(job("dpo_sigmoid") + rows("names")).exited(2, {"names.jsonl:1", "objective.name to classification"}));
  EXPECT_TRUE(run(job("classes_llama") + rows("texts")).exited(2, {"dpo or reward"}));
  folder_.write("asked.jsonl", R"({"prompt": "the cat"})");
  EXPECT_TRUE(run(job("dpo_sigmoid") + on("asked.jsonl") + Words{"objective.name=auto"}).exited(2, {"grpo"}));
  EXPECT_TRUE(run(job("reward") + Words{"objective.beta=0.2"}).exited(2, {"objective.beta", "dpo or grpo"}));
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(Objectives, ALanguageModelGetsANewHeadWithTheLabelsNames) {
  const Words classify = job("classes_llama") + Words{"model.source=" + golden("objectives/decoder").string()};
  for (const Words& more : {Words{}, Words{"model.lora={}"}}) {
    ASSERT_TRUE(run(classify + more + Words{"--overwrite=always"}).exited(0, {"accuracy", "F1"}));
    const Outcome again = run(job("classes_llama", "eval") + Words{"model.source=out/model", "--json"});
    EXPECT_NEAR(again.json()["loss"].number(), status()["eval_loss"].number(), 1e-5);
    EXPECT_EQ(exported_config()["id2label"]["2"].string(), "good");
    EXPECT_EQ(exported_config()["architectures"].items()[0].string(), "LlamaForSequenceClassification");
  }
  EXPECT_TRUE(run({"generate", "out/model", "--prompt=a"}).exited(2, {"classif"}));

  const Words reordered = {"objective.labels=[good, fair, bad]", "output=other"};
  EXPECT_TRUE(run(job("classes_llama", "eval") + reordered).exited(2, {"a random one"}));
  EXPECT_TRUE(run(classify + reordered + Words{"model.lora={}", "train.from=out"}).exited(2, {"in that order"}));
  folder_.write("odd.jsonl", R"({"text": "a", "label": "superb"})");
  EXPECT_TRUE(run(classify + Words{"data.eval=odd.jsonl", "output=other"})
                  .exited(2, {"odd.jsonl:1", "superb", "bad, fair and good"}));
}

TEST_F(Objectives, EachHasItsOwnDefaultRate) {
  const auto rate = [&](const std::string& objective, const char* rows, const Words& more = {}) {
    folder_.write("job.yaml", fmt::format("model: {{source: {0}/decoder, tokenizer: {0}/../tokenizers/byte_fallback}}\n"
                                          "data: {{train: {0}/{1}.jsonl}}\nobjective: {2}\noutput: out\n"
                                          "train: {{duration: 1ba}}\nschedule: {{name: constant, warmup: 0ba}}",
                                          golden("objectives").string(), rows, objective));
    EXPECT_TRUE(run(Words{"train", "job.yaml", "--overwrite=always"} + more).exited(0));
    return events("step")[0]["lr"].number();
  };
  EXPECT_DOUBLE_EQ(rate("{name: dpo}", "texts"), 1e-6);
  EXPECT_DOUBLE_EQ(rate("{name: dpo}", "texts", {"model.lora={}"}), 1e-5);
  EXPECT_DOUBLE_EQ(rate("{name: reward}", "texts"), 1e-4);
  EXPECT_DOUBLE_EQ(rate("{name: classification}", "names"), 5e-5);
  EXPECT_DOUBLE_EQ(rate("{name: grpo, reward: {regex: a}, max_tokens: 2}", "texts"), 1e-6);
}

}  // namespace
}  // namespace trireme::test
