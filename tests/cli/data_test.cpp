#include <fmt/format.h>

#include <algorithm>

#include "cli/program.h"

namespace trireme::test {
namespace {

class DataJob : public Program {
 protected:
  DataJob() {
    write_config(R"("vocab_size": 500, "eos_token_id": 2, "max_position_embeddings": 64)");
    fs::copy(golden("tokenizers/byte_fallback"), folder_ / "tokenizer");
    std::string rows = "question,answer\n";
    for (int i = 0; i < 20; ++i) rows += fmt::format("Oars {}?,{}\n", i, i * i);
    folder_.write("rows.csv", rows);
    folder_.write("job.yaml", R"(model: {source: tiny, init: random, tokenizer: tokenizer}
data: {train: rows.csv, cache: tokens}
train: {duration: 2ba, batch: 4}
output: out)");
  }

  std::vector<Json> prepared(const Words& more = {}) const {
    const Outcome outcome = run(Words{"prepare", "job.yaml", "--json"} + more);
    EXPECT_TRUE(outcome.exited(0));
    return outcome.json()["sets"].items();
  }
  std::string shown(const Words& more = {}) const {
    const Outcome outcome = run(Words{"data", "job.yaml", "--json"} + more);
    EXPECT_TRUE(outcome.exited(0));
    return outcome.out;
  }
  ::testing::AssertionResult refused(const Words& more, std::initializer_list<std::string_view> words) const {
    return run(Words{"data", "job.yaml"} + more).exited(2, words);
  }
};

TEST_F(DataJob, WhatIsPreparedIsUsedUntilTheTokenizerOrTheTemplateChanges) {
  const std::vector<Json> sets = prepared({"data.eval={pairs: " + golden("data/pairs.jsonl.gz").string() + "}"});
  ASSERT_EQ(sets.size(), 2);
  EXPECT_EQ(sets[0]["samples"].integer(), 20);
  EXPECT_EQ(sets[1]["key"].string(), "data.eval.pairs");
  EXPECT_FALSE(fs::exists(folder_ / "out"));
  EXPECT_TRUE(run({"train", "job.yaml"}).exited(0));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "tokens"), {}), 2);
  EXPECT_TRUE(prepared()[0]["reused"].boolean());

  const std::string before = shown();
  folder_.write("tokenizer/tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "<unk>"})");
  EXPECT_NE(shown(), before);

  const Words chat = {"data.train=" + golden("data/chats.jsonl").string(), "data.chat_template=chat.jinja"};
  const std::string turns =
      "{% for m in messages %}{{ m.role }}:\n{{ m.content }}</s>{% endfor %}{% if add_generation_prompt "
      "%}assistant:\n{% endif %}";
  folder_.write("chat.jinja", turns);
  const std::string first = shown(chat);
  folder_.write("chat.jinja", "<s>" + turns);
  EXPECT_NE(shown(chat), first);

  EXPECT_TRUE(run({"prepare", "job.yaml", "data.cache=rows.csv/below"}).exited(4, {"data.cache"}));
}

TEST_F(DataJob, RanksShareOneCacheAndSkippedRowsAreCountedOnEveryRun) {
  folder_.write("rows.csv", read_file(folder_ / "rows.csv") + "one,too,many\n");
  EXPECT_TRUE(run({"train", "job.yaml", "--ranks", "2"}).exited(2, {"rows.csv:22", "data.skip_bad_rows"}));
  for (const char* output : {"output=a", "output=b"}) {
    EXPECT_TRUE(run({"train", "job.yaml", "--ranks", "2", "data.skip_bad_rows=true", output})
                    .exited(0, {"rows.csv:22: skipped", "1 bad row of 21"}));
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "tokens"), {}), 1);
}

TEST_F(DataJob, HeldOutSamplesAreEvaluatedAndNeverTrainedOn) {
  const std::string train = shown({"data.held_out=0.2"});
  const std::string held = shown({"data.held_out=0.2", "--eval"});
  EXPECT_EQ(json_lines(train).size(), 16);
  EXPECT_EQ(json_lines(held).size(), 4);
  EXPECT_EQ(train.find(held.substr(0, held.find('\n'))), std::string::npos);
  EXPECT_EQ(shown({"data.held_out=4", "train.seed=3", "--eval"}), held);
  ASSERT_TRUE(run({"train", "job.yaml", "data.held_out=0.2"}).exited(0));
  EXPECT_EQ(events("eval").size(), 1);
  EXPECT_TRUE(refused({"data.held_out=20"}, {"data.held_out", "none would be left"}));
}

TEST_F(DataJob, AMixtureSaysItsSharesAndIsWrittenBackAsItWasGiven) {
  folder_.write("notes.jsonl", R"({"title": "Oars", "body": "Many."})");
  const std::string sets =
      R"(data.train={sums: {files: rows.csv, weight: 2}, notes: {files: notes.jsonl, weight: 1, template: {text: "{title}\n{body}"}}})";
  ASSERT_TRUE(
      run({"train", "job.yaml", sets}).exited(0, {"data.train.sums: 66.7%", "data.train.notes: 33.3%", "7 passes"}));
  ASSERT_TRUE(run({"train", "out/job.yaml", "output=again"}).exited(0));
  EXPECT_EQ(weights("again"), weights());
  EXPECT_TRUE(run({"data", "job.yaml", "data.train=[{files: rows.csv, weight: 1}, {files: rows.csv, weight: 3}]"})
                  .exited(0, {"set2: 75.0%"}));

  EXPECT_TRUE(refused({"data.train={a: {files: rows.csv, weight: 2}, b: rows.csv}"}, {"some have none"}));
  EXPECT_TRUE(refused({"data.train={a: {files: rows.csv, wieght: 2}}"}, {"did you mean weight"}));
  EXPECT_TRUE(refused({"data.template.prompt=Q: {question"}, {"data.template.prompt", "{{"}));
  EXPECT_TRUE(refused({"data.template.text=a {question}", "data.columns.text=answer"}, {"do not make a sample"}));
  EXPECT_TRUE(refused({"data.encoding=latin-99"}, {"data.encoding"}));
  EXPECT_TRUE(refused({"data.mask_rate=0.3"}, {"data.mask_rate", "nothing is masked"}));
}

TEST_F(DataJob, AnAddedTokenIsRefusedUnlessTheEmbeddingGrowsForIt) {
  folder_.write("tokenizer/tokenizer_config.json",
                R"({"eos_token": "</s>", "added_tokens_decoder": {"500": {"content": "<pad>", "special": true}}})");
  folder_.write("rows.csv", "text\nsea\n<pad>");
  const Words pretrained = {"model.source=" + golden("models/llama3_2").string(), "model.init=pretrained"};
  EXPECT_TRUE(refused(pretrained, {"rows.csv:2", "embedding has 67 rows"}));
  EXPECT_TRUE(run({"train", "job.yaml", "model.added_tokens=[<pad>]"}).exited(0));
}

TEST_F(DataJob, EventCodesAreMaskedAtTheRateAndEvaluationMasksStayFixed) {
  folder_.write("codes.txt", "[PAD]\n[CLS]\n[SEP]\n[MASK]\n[UNK]\nBIRTH\nSCHOOL\nJOB_1\n");
  std::string rows;
  for (int i = 0; i < 50; ++i)
    rows += R"({"codes": ["BIRTH", "SCHOOL", "JOB_1", "JOB_1"], "age": [0, 6, 11, 12]})"
            "\n";
  folder_.write("lives.jsonl", rows);
  const Words job = {"model.source=" + golden("models/bert_channels").string(), "model.tokenizer=codes.txt",
                     "data.train=lives.jsonl", "data.eval=lives.jsonl", "data.mask_rate=0.5"};
  for (const Json& sample : json_lines(shown(job))) {
    const std::vector<Json> labels = sample["labels"].items();
    EXPECT_EQ(std::ranges::count(labels, -100, &Json::integer), 4);
    EXPECT_EQ(labels.front().integer() + labels.back().integer(), -200);
    EXPECT_EQ(sample["age"].shown(), "[0,0,6,11,12,0]");
  }
  EXPECT_NE(shown(job + Words{"train.seed=1"}), shown(job));
  EXPECT_EQ(shown(job + Words{"train.seed=1", "--eval"}), shown(job + Words{"--eval"}));
  EXPECT_TRUE(run(Words{"train", "job.yaml"} + job).exited(0));

  folder_.write("ids.jsonl", R"({"input_ids": [1, 5, 6, 2], "age": 0})");
  const Words ids = {job[0], "model.tokenizer=null", "data.train=ids.jsonl", "data.mask_rate=1"};
  EXPECT_TRUE(refused(ids, {"data.mask_id", "no tokenizer"}));
  EXPECT_TRUE(
      mentions(shown(ids + Words{"data.mask_id=3", "data.special_ids=[1,2]"}), {R"("labels":[-100,5,6,-100])"}));
}

}  // namespace
}  // namespace trireme::test
