#include "job/job_file.h"

#include <fmt/format.h>

#include "job/value.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

class JobFile : public ::testing::Test {
 protected:
  Job read(std::string_view text, const std::vector<std::string>& overrides = {}) {
    return read_job(folder_.write("job.yaml", text), overrides);
  }
  ::testing::AssertionResult refused(std::string_view text, std::initializer_list<std::string_view> words,
                                     const std::vector<std::string>& overrides = {}) {
    return refuses([&] { read(text, overrides); }, words);
  }

  TempFolder folder_;
};

TEST_F(JobFile, TheDocumentedDefaultsAreTheRealOnes) {
  std::string page;
  for (const char* name : {"job-file.md", "models.md", "experts.md", "data.md", "optimizers.md", "checkpoints.md",
                           "objectives.md", "generating.md"}) {
    if (fs::exists(fs::path(DOCS_FOLDER) / name)) page += read_file(fs::path(DOCS_FOLDER) / name);
  }
  for (const Setting& setting : settings_of(Job())) {
    const bool required = setting.key == "model.source" || setting.key == "data.train" || setting.key == "output";
    EXPECT_TRUE(
        mentions(page, {"| `" + setting.key + "` | " + (required ? "required" : "`" + setting.value + "`") + " |"}))
        << setting.key;
  }
}

TEST_F(JobFile, WhatIsWrittenReadsBackTheSame) {
  const Job job = read(R"(
model: {source: owner/name, init: random}
data: {train: [a.jsonl, 'b "c".jsonl'], columns: {prompt: 'q: ', response: a}, max_length: 1_024, shuffle: false}
train: {duration: 1e9tok, batch: 524288tok, precision: bf16, clip_norm: null}
optimizer: {lr: 3e-7, betas: [0.8, .95]}
schedule: {name: inv_sqrt, warmup: 0.1dur}
parallel: {zero: 3, offload: all, recompute: selective}
eval: {every: 30min}
output: out)");
  EXPECT_EQ(job.model.source, "owner/name");
  EXPECT_EQ(job.data.max_length, 1024);
  EXPECT_TRUE(job.train.batch.in_tokens);
  EXPECT_EQ(job.optimizer.betas, std::pair(0.8, 0.95));
  EXPECT_EQ(job.optimizer.clip_norm, 0);
  EXPECT_TRUE(mentions(write_job(job), {"\n  lr: 3.0e-07\n", "\n  columns:\n    prompt: \"q: \"\n"}));
  EXPECT_EQ(write_job(read(write_job(job))), write_job(job));
}

TEST_F(JobFile, TheFirstRunFolderFormatStillReads) {
  const Job job = read_job(golden("run_folder_v1/job.yaml"), {});
  EXPECT_EQ(job.train.precision, DType::kF32);
  EXPECT_EQ(job.optimizer.lr, 3e-3);
}

TEST_F(JobFile, JsonAndFilesFromWindowsRead) {
  EXPECT_EQ(read("{\n\t\"train\": {\n\t\t\"batch\": 3\n\t}\n}").train.batch.count, 3);
  EXPECT_EQ(read("\xef\xbb\xbftrain:\r\n  batch: 3\r\n").train.batch.count, 3);
  EXPECT_EQ(read(R"({"output": "\ud83d\ude00"})").output, folder_ / "😀");
}

TEST_F(JobFile, PathsAreRelativeToWhereTheyWereWritten) {
  folder_.write("model/config.json", "{}");
  const Job job = read("model: {source: model}\ndata: {train: a.jsonl}", {"data.eval=*.jsonl", "output=runs/a: b"});
  EXPECT_EQ(job.model.source, folder_ / "model");
  EXPECT_EQ(job.data.train, std::vector{folder_ / "a.jsonl"});
  EXPECT_EQ(job.data.eval, std::vector{fs::current_path() / "*.jsonl"});
  EXPECT_EQ(job.output, fs::current_path() / "runs/a: b");
}

TEST_F(JobFile, OverridesWinInTheirOrder) {
  const Job job = read("train: {batch: 2, seed: 5}\ndata: {eval: e.jsonl, columns: {text: t}}",
                       {"train.batch=3", "train={batch: 4}", "optimizer.betas=[0.1,0.2]", "data.eval=null",
                        "data.columns={prompt: q, response: a}"});
  EXPECT_EQ(job.train.batch.count, 4);
  EXPECT_EQ(job.train.seed, 5);
  EXPECT_EQ(job.optimizer.betas_in_use().second, 0.2);
  EXPECT_TRUE(job.data.eval.empty());
  EXPECT_EQ(job.data.columns.text, "");
}

TEST_F(JobFile, AnUnknownKeyGivesItsLineAndTheNearestKnownOne) {
  EXPECT_TRUE(
      refused("output: o\ntrain:\n  duratoin: 1ep", {"job.yaml:3", "train.duratoin", "did you mean train.duration?"}));
  EXPECT_TRUE(refused("train: {lr: 1}", {"job.yaml:1", "did you mean optimizer.lr?"}));
  EXPECT_TRUE(refused("optimiser: {lr: 1}", {"did you mean optimizer?"}));
  EXPECT_TRUE(refused("", {"command line", "train.bach", "train.batch"}, {"train.bach=1"}));
}

TEST_F(JobFile, ABadValueGivesItsLineAndWhatIsExpected) {
  EXPECT_TRUE(refused("\ntrain: {duration: 100}", {"job.yaml:2: train.duration", "'100'", "100ba"}));
  EXPECT_TRUE(refused("train: {duration: 0ba}", {"above 0"}));
  EXPECT_TRUE(refused("train: {duration: 0.5dur}", {"train.duration"}));
  EXPECT_TRUE(refused("train: {batch: 1.5}", {"train.batch", "'1.5'"}));
  EXPECT_TRUE(refused("train: {precision: fp16}", {"'fp16'", "fp32 or bf16"}));
  EXPECT_TRUE(refused("optimizer: {lr: .nan}", {"optimizer.lr"}));
  EXPECT_TRUE(refused("optimizer: {lr: -1}", {"optimizer.lr", "'-1'"}));
  EXPECT_TRUE(refused("optimizer: {betas: [0.9, 1]}", {"optimizer.betas", "[0.9, 1]"}));
  EXPECT_TRUE(refused("output: $SCRATCH/run", {"$SCRATCH", "not expanded"}));
  EXPECT_TRUE(refused("optimizer: adamw", {"job.yaml:1: optimizer", "optimizer.name"}));
  EXPECT_TRUE(refused("data: {columns: {prompt: q}}", {"data.columns", "both prompt and response"}));
  EXPECT_TRUE(refused("", {"'train.batch'", "key=value"}, {"train.batch"}));
}

TEST_F(JobFile, BrokenFilesAreRefused) {
  EXPECT_TRUE(refused("a: 1\nb: [1, 2\nc: 3", {"job.yaml:", "not valid YAML"}));
  EXPECT_TRUE(refused("train: {seed: 1}\ntrain: {batch: 2}", {"job.yaml:2", "twice"}));
  EXPECT_TRUE(refused("train:\n  seed: 1\n  seed: 2", {"job.yaml:3", "twice"}));
  EXPECT_TRUE(refused("output: a\n---\noutput: b", {"second document"}));
  EXPECT_TRUE(refused("- 1", {"job.yaml:1", "keys with values"}));
  EXPECT_TRUE(refused(std::string(100'000, '['), {"not valid YAML"}));
  std::string bomb = "model: {config: {a0: &a0 [x, x, x, x, x, x, x, x, x, x]";
  for (int i = 1; i < 30; ++i)
    bomb += fmt::format(", a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]", i, i - 1);
  EXPECT_TRUE(refused(bomb + "}}", {"aliases written out"}));
  EXPECT_TRUE(refused("data: {train: &self [*self]}", {"levels deep"}));
  EXPECT_TRUE(refused("checkpoint: {folder: 'gs://bucket'}", {"checkpoint.folder", "s3://"}));
  EXPECT_TRUE(refused("train: {stall_timeout: 0}", {"train.stall_timeout", "seconds"}));
  EXPECT_TRUE(refused("data: &loop {columns: *loop}", {"unknown key"}));
  EXPECT_TRUE(
      refuses([&] { require_keys(read("data: {eval: null}"), {"data.eval"}); }, {"job.yaml", "data.eval is not set"}));
}

TEST(Duration, IsWorkedOutInUpdates) {
  SampleSet samples;
  const std::vector<int32_t> ids(5);
  for (int i = 0; i < 10; ++i) samples.add(ids, ids, 5);
  const auto updates = [&](std::string_view text) {
    return updates_to_reach(*Duration::parse(text), BatchOrder(samples, {.batch = {4}}), 30);
  };
  EXPECT_EQ(updates("7ba"), 7);
  EXPECT_EQ(updates("2ep"), 6);
  EXPECT_EQ(updates("0.5ep"), 2);
  EXPECT_EQ(updates("11sp"), 4);
  EXPECT_EQ(updates("40tok"), 2);
  EXPECT_EQ(updates("41tok"), 3);
  EXPECT_EQ(updates("0.1dur"), 3);
  EXPECT_EQ(updates("1e-12ep"), 1);
  EXPECT_TRUE(refuses([&] { updates("1e15tok"); }, {"million epochs"}));
}

TEST(Bytes, TakeDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_bytes("80GiB"), int64_t{80} << 30);
  EXPECT_EQ(parse_bytes("1.1 TB"), 1'100'000'000'000);
  EXPECT_EQ(parse_bytes("500g"), int64_t{500} << 30);
  EXPECT_EQ(parse_bytes("4096"), 4096);
  for (const char* wrong : {"", "GiB", "-1GB", "1BB", "1GiBs", "1e30"})
    EXPECT_EQ(parse_bytes(wrong), std::nullopt) << wrong;
}

}  // namespace
}  // namespace trireme::test
