// What is decided for a whole job: its samples' length and format, its files, and what an earlier release's run keeps.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace trireme::test {
namespace {

class JobSamples : public Program {
 protected:
  static constexpr const char* kTemplate =
      "{% for m in messages %}{{ m.role }}:\n{{ m.content }}</s>{% endfor %}{{ 'assistant:\\n' if "
      "add_generation_prompt }}";
  static constexpr const char* kPair = "{\"question\": \"the sea\", \"answer\": \"an oar\"}\n";

  JobSamples() {
    write_config(R"("vocab_size": 500, "eos_token_id": 2, "max_position_embeddings": 9000)");
    fs::copy(golden("tokenizers/byte_fallback"), folder_ / "tokenizer");
    folder_.write("job.yaml",
                  R"(model: {source: tiny, init: random, tokenizer: tokenizer, config: {num_hidden_layers: 1}}
data: {train: rows.jsonl}
train: {duration: 1ba, batch: 1}
output: out)");
  }

  // `count` rows of ids, whose first two are a prompt if they have an answer.
  static std::string rows_of(int length, bool has_answer, int count = 1) {
    std::vector<int> ids(length, 7);
    nlohmann::json row = {{"input_ids", ids}};
    ids[1] = -100;
    if (has_answer) row["labels"] = ids;
    std::string rows;
    for (int i = 0; i < count; ++i) rows += row.dump() + "\n";
    return rows;
  }
  Outcome data(const Words& more = {}) const { return run(Words{"data", "job.yaml"} + more); }
  std::vector<Json> samples(const Words& more = {}) const {
    const Outcome outcome = data(more + Words{"--json"});
    EXPECT_TRUE(outcome.exited(0));
    return json_lines(outcome.out);
  }
  std::vector<size_t> lengths(const Words& more = {}) const {
    std::vector<size_t> all;
    for (const Json& sample : samples(more)) all.push_back(sample["input_ids"].raw().size());
    return all;
  }
  int64_t planned_length(const Words& more = {}) const {
    return run(Words{"plan", "job.yaml", "--json"} + more).json()["settings"]["data.max_length"].integer();
  }
  bool is_chat(const Words& more = {}) const { return data(more).out.find("assistant:") != std::string::npos; }
};

TEST_F(JobSamples, AutoIsTheLongestRowAndDocumentsHaveWindowsOf2048) {
  using Lengths = std::vector<size_t>;
  EXPECT_EQ(planned_length(), 2048);
  folder_.write("rows.jsonl", rows_of(3000, true) + rows_of(5, true));
  EXPECT_EQ(planned_length(), 3000);
  EXPECT_EQ(planned_length({"--host-memory=1GiB"}), 3000);
  folder_.write("rows.jsonl", rows_of(3000, true) + rows_of(3000, false));
  EXPECT_EQ(lengths(), (Lengths{3000, 2048, 952}));

  // No one number gives these samples, so the run's own job leaves the key open.
  ASSERT_TRUE(run({"train", "job.yaml"}).exited(0));
  EXPECT_EQ(run({"data", "out/job.yaml", "--json"}).out, data({"--json"}).out);
}

TEST_F(JobSamples, ARunsOwnJobLosesNoRowOfOtherData) {
  folder_.write("rows.jsonl", rows_of(5, true, 20));
  ASSERT_TRUE(run({"train", "job.yaml"}).exited(0, {"data.max_length=5"}));
  folder_.write("rows.jsonl", rows_of(5, true, 20) + rows_of(9, true));
  EXPECT_EQ(json_lines(run({"data", "out/job.yaml", "--json"}).out).size(), 21);
}

TEST_F(JobSamples, AFewLongRowsAreDroppedAndShownAndMoreRefuseTheJob) {
  folder_.write("rows.jsonl", rows_of(8193, true) + rows_of(5, true, 18));
  EXPECT_TRUE(data().exited(2, {"1 of 19 rows", "data.max_length, 8192", "set data.max_length to 8193"}));
  EXPECT_EQ(lengths({"data.max_length=8193"}).size(), 19);
  EXPECT_EQ(lengths({"data.long_samples=drop"}).size(), 18);
  EXPECT_EQ(lengths({"data.max_length=2048", "data.long_samples=truncate_rows"}).front(), 2048);

  folder_.write("rows.jsonl", rows_of(8193, true) + rows_of(5, true, 18) +
                                  R"({"prompt": "a", "completion": "b", "label": false}
{"prompt": "a", "completion": "b", "source": "x"})");
  const Outcome trained = run({"train", "job.yaml", "data.eval=rows.jsonl"});
  ASSERT_TRUE(trained.exited(0, {"dropped 1 row", "'source'"}));
  EXPECT_EQ(trained.err.find("'source'"), trained.err.rfind("'source'"));
  const Json set = status()["data"].items().at(0);
  EXPECT_EQ(set["samples"].integer(), 19);
  EXPECT_EQ(set["left_out"]["long_rows"].integer(), 1);
  EXPECT_EQ(set["left_out"]["rows_labelled_false"].integer(), 1);
  EXPECT_TRUE(mentions(read_file(folder_ / "out/report.html"),
                       {"1 row longer than data.max_length", "1 row labelled false", "unread fields: source"}));
}

TEST_F(JobSamples, NoAdviceOnMemoryLosesAnswers) {
  const auto advises_shorter_samples = [&](bool has_answers) {
    folder_.write("rows.jsonl", rows_of(8000, has_answers));
    const Outcome plan = run(
        {"plan", "job.yaml", "data.max_length=8000", "model.config.intermediate_size=8192", "--host-memory=200MiB"});
    return (plan.out + plan.err).find("data.max_length=2000") != std::string::npos ||
           (plan.out + plan.err).find("data.max_length=1000") != std::string::npos;
  };
  EXPECT_TRUE(advises_shorter_samples(false));
  EXPECT_FALSE(advises_shorter_samples(true));
}

TEST_F(JobSamples, ARunResumesWithALongerEvaluationSet) {
  folder_.write("rows.jsonl", rows_of(5, true, 2));
  folder_.write("longer.jsonl", rows_of(50, true));
  ASSERT_TRUE(run({"train", "job.yaml"}).exited(0, {"data.max_length=5"}));
  EXPECT_TRUE(run({"train", "job.yaml", "train.duration=2ba", "data.eval=longer.jsonl"})
                  .exited(0, {"resuming", "data.max_length=50"}));
}

TEST_F(JobSamples, PairsAreChatsIfTheJobGivesATemplateOrTheModelStopsAtItsOwn) {
  folder_.write("rows.jsonl", kPair);
  EXPECT_FALSE(is_chat());
  folder_.write("tokenizer/chat_template.jinja", kTemplate);
  EXPECT_TRUE(is_chat());
  EXPECT_FALSE(is_chat({"data.pair_format=raw"}));

  write_config(R"("vocab_size": 500, "eos_token_id": 1)");
  EXPECT_FALSE(is_chat());
  EXPECT_FALSE(is_chat({"data.chat_fallback=chatml"}));
  EXPECT_TRUE(is_chat({"data.chat_template=tokenizer/chat_template.jinja"}));
  folder_.write("tiny/generation_config.json", R"({"eos_token_id": [1, 2]})");
  EXPECT_TRUE(is_chat());

  EXPECT_TRUE(mentions(data({"data.chat_template=chatml"}).out, {"<|im_start|>assistant\n«an oar<|im_end|>»"}));
  EXPECT_TRUE(data({"data.chat_template=chatlm"}).exited(2, {"chatlm", "chatml, gemma"}));
  folder_.write("tokenizer/chat_template.jinja", "{% for %}");
  EXPECT_TRUE(data().exited(2, {"chat_template.jinja", "data.pair_format=raw"}));
}

TEST_F(JobSamples, AllSetsShareOneAlpacaPrompt) {
  const std::string bare = "{\"instruction\": \"row\", \"output\": \"yes\"}\n";
  folder_.write("bare.jsonl", bare);
  folder_.write("mixed.jsonl", bare + R"({"instruction": "row", "input": "the sea", "output": "yes"})");
  const auto first = [&](const Words& more) { return samples(more).at(0).raw(); };
  const auto stanford = first({"data.train=mixed.jsonl"});
  EXPECT_EQ(first({"data.train=mixed.jsonl", "data.eval=bare.jsonl", "--eval"}), stanford);
  EXPECT_EQ(first({"data.train={a: bare.jsonl, b: mixed.jsonl}"}), stanford);
  const auto plain = first({"data.train=bare.jsonl"});
  EXPECT_NE(plain, stanford);
  EXPECT_EQ(first({"data.train=bare.jsonl", "data.eval=mixed.jsonl", "--eval"}), plain);
}

TEST_F(JobSamples, AFolderOrAGlobLeavesOutTheEvaluationFiles) {
  using Lengths = std::vector<size_t>;
  folder_.write("set/a.jsonl", rows_of(3, false));
  folder_.write("set/b.jsonl", rows_of(4, false));
  fs::create_symlink("set/b.jsonl", folder_ / "link.jsonl");
  for (const char* train : {"data.train=set", "data.train=set/*.jsonl"}) {
    for (const char* eval : {"data.eval=set/b.jsonl", "data.eval={x: set/b*}", "data.eval=link.jsonl"})
      EXPECT_EQ(lengths({train, eval}), Lengths{3}) << train << " " << eval;
  }
  EXPECT_EQ(lengths({"data.train=[set/a.jsonl, set/b.jsonl]", "data.eval=set/b.jsonl"}), (Lengths{3, 4}));
  EXPECT_EQ(lengths({"data.train=set", "data.eval=set/", "data.train_rows=:1"}), Lengths{3});
  EXPECT_TRUE(data({"data.train=set", "data.eval=set/*"}).exited(2, {"every file", "name it outright"}));
}

TEST_F(JobSamples, RowsWithToolsTakeTheTemplateThatTransformersSavesForThem) {
  folder_.write("tokenizer/chat_template.jinja", kTemplate);
  folder_.write("tokenizer/additional_chat_templates/tool_use.jinja", std::string("{{ tools[0].name }}") + kTemplate);
  folder_.write("rows.jsonl", R"({"question": "a", "answer": "b", "tools": [{"name": "tide"}]})");
  EXPECT_TRUE(mentions(data().out, {"tideuser:"}));
}

class ReleasedRun : public Program {
 protected:
  ReleasedRun() {
    fs::copy(golden("record_v1"), folder_.path(), fs::copy_options::recursive);
    fs::copy(golden("tokenizers/byte_fallback"), folder_ / "tokenizer");
  }
};

TEST_F(ReleasedRun, DataVersion1GivesItsSamples) {
  EXPECT_EQ(run({"data", "job.yaml", "data.version=1", "--json"}).out, read_file(folder_ / "samples.jsonl"));
}

TEST_F(ReleasedRun, ResumesWithTheSamplesAndSettingsThatItHad) {
  ASSERT_TRUE(run({"train", "job.yaml", "train.duration=3ba"}).exited(0, {"resuming"}));
  EXPECT_EQ(json("out/record.json")["format_version"].integer(), 2);
  // The migrated record must do as well, also where an importer now spells out a former default.
  ASSERT_TRUE(
      run({"train", "job.yaml", "train.duration=4ba", "data.long_samples=truncate_rows"}).exited(0, {"resuming"}));
  const std::vector<Json> expected = json_lines(read_file(folder_ / "unbroken_metrics.jsonl"));
  for (const Json& step : events("step")) {
    const Json& same =
        *std::ranges::find(expected, step["step"].integer(), [](const Json& line) { return line["step"].integer(); });
    EXPECT_EQ(step["targets"].integer(), same["targets"].integer());
    EXPECT_NEAR(step["loss"].number(), same["loss"].number(), 1e-4);
  }
  EXPECT_EQ(events("step").size(), 4);
  EXPECT_EQ(run({"data", "out/job.yaml", "--json"}).out, read_file(folder_ / "samples.jsonl"));
}

TEST_F(ReleasedRun, OtherSamplesOrALaterRecordAreRefused) {
  EXPECT_TRUE(run({"train", "job.yaml", "train.duration=3ba", "data.long_samples=windows"})
                  .exited(2, {"a different job", "the training data had 14 samples"}));
  folder_.write("out/record.json", R"({"format_version": 3})");
  EXPECT_TRUE(run({"train", "job.yaml"}).exited(2, {"format version 3", "later Trireme"}));
}

}  // namespace
}  // namespace trireme::test
