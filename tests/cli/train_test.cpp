#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "cli/program.h"
#include "store/weight_files.h"

namespace trireme::test {
namespace {

class Golden : public Program, public ::testing::WithParamInterface<const char*> {};

TEST_P(Golden, TenUpdatesFollowPyTorchAndTheExportScoresTheSame) {
  const Json expected = Json::read(golden("models") / GetParam() / "expected.json", "unused");
  ASSERT_TRUE(run(golden_job("train", "out", GetParam()) + Words{"eval.first=true", "export.dtype=fp32"}).exited(0));
  const std::vector<Json> steps = events("step");
  ASSERT_EQ(steps.size(), 10);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Json wanted = expected["steps"].items()[i];
    EXPECT_EQ(steps[i]["step"].integer(), i + 1);
    for (const auto& [key, tolerance] : {std::pair{"loss", 1e-5}, {"grad_norm", 1e-4}, {"lr", 1e-12}}) {
      EXPECT_NEAR(steps[i][key].number(), wanted[key].number(), tolerance * wanted[key].number()) << key << " " << i;
    }
  }
  EXPECT_NEAR(events("eval").front()["loss"].number(), expected["eval_before"].number(), 5e-5);
  EXPECT_NEAR(events("eval").back()["loss"].number(), expected["eval_after"].number(), 5e-5);
  const Json exported = run(golden_job("eval") + Words{"model.source=out/model", "--json"}).json();
  EXPECT_NEAR(exported["loss"].number(), expected["eval_after"].number(), 5e-5);
  EXPECT_DOUBLE_EQ(exported["perplexity"].number(), std::exp(exported["loss"].number()));
  EXPECT_EQ(exported["targets"].integer(), 267);
}

INSTANTIATE_TEST_SUITE_P(Llama, Golden, ::testing::Values("llama2", "llama3_1", "llama3_2", "biases_linear", "yarn"),
                         [](const auto& each) { return each.param; });

using Train = Program;

TEST_F(Train, TheSameJobGivesTheSameBitsAndSoDoesItsResolvedFile) {
  const ScopedVariable threads("OMP_NUM_THREADS", "3");
  const Words changes = {"train.precision=bf16", "data.shuffle=true", "model.init=random", "export.dtype=fp32",
                         "train.duration=4ba"};
  ASSERT_TRUE(run(golden_job("train") + changes).exited(0));
  const std::string resolved = read_file(folder_ / "out/job.yaml");
  EXPECT_TRUE(mentions(resolved, {"max_length: auto"}));
  // The others are keys of objectives and scores that this job does not have.
  for (const std::string_view line : split(resolved, "\n")) {
    EXPECT_TRUE(line.find("auto") == std::string::npos ||
                is_one_of(stripped(line.substr(0, line.find(':'))),
                          {"max_length", "loss", "beta", "labels", "max_tokens", "metric"}))
        << line;
  }
  ASSERT_TRUE(run({"train", "out/job.yaml", "output=again"}).exited(0));
  EXPECT_EQ(weights("again"), weights());
  ASSERT_TRUE(run({"train", "out/job.yaml", "output=other", "train.seed=18"}).exited(0));
  EXPECT_NE(weights("other"), weights());
}

TEST_F(Train, TheOutputFolderTellsHowTheRunWent) {
  const Outcome outcome =
      run(golden_job("train") + Words{"--json", "eval.every=4ba", "data.max_length=100", "data.long_samples=truncate"});
  EXPECT_TRUE(outcome.exited(0, {"2 truncated", "train.microbatch_tokens=", "update 10/10", "tokens/s"}));
  EXPECT_TRUE(prints_status(outcome));
  EXPECT_EQ(status()["exit_status"].integer(), 0);
  EXPECT_EQ(status()["last_update"].integer(), 10);
  std::vector<int64_t> evaluated;
  for (const Json& line : events("eval")) evaluated.push_back(line["step"].integer());
  EXPECT_EQ(evaluated, (std::vector<int64_t>{4, 8, 10}));
  EXPECT_TRUE(mentions(read_file(folder_ / "out/logs/rank-0.log"), {"data.train: 10 samples", "update 7"}));
  EXPECT_EQ(WeightFiles::open(folder_ / "out/model").tensors()[0].dtype, DType::kBF16);
  EXPECT_EQ(json("out/model/config.json")["torch_dtype"].string(), "bfloat16");

  // No field of the first format may go.
  const Json first = Json::read(golden("run_folder_v1/status.json"), "unused");
  EXPECT_TRUE(std::ranges::includes(status().keys(), first.keys()));
  for (const Json& line : json_lines(read_file(golden("run_folder_v1/metrics.jsonl")))) {
    EXPECT_TRUE(std::ranges::includes(events(line["event"].string())[0].keys(), line.keys()));
  }
}

TEST_F(Train, NothingIsOverwrittenUnasked) {
  fs::copy(golden("run_folder_v1"), folder_ / "out", fs::copy_options::recursive);
  folder_.write("out/notes.txt", "mine");
  EXPECT_TRUE(run(golden_job("train")).exited(2, {"earlier run", "--overwrite"}));
  EXPECT_TRUE(run(golden_job("train") + Words{"--overwrite", "data.train=absent"}).exited(2));
  EXPECT_EQ(read_file(folder_ / "out/metrics.jsonl"), read_file(golden("run_folder_v1/metrics.jsonl")));

  EXPECT_TRUE(run(golden_job("train") + Words{"--overwrite"}).exited(0));
  EXPECT_EQ(events("step").size(), 10);
  EXPECT_EQ(read_file(folder_ / "out/notes.txt"), "mine");
  EXPECT_TRUE(
      run(golden_job("train") + Words{"--overwrite", "model.source=out/model"}).exited(2, {"which this job reads"}));

  folder_.write("theirs/model/precious", "");
  EXPECT_TRUE(run(golden_job("train", "theirs") + Words{"--overwrite"}).exited(2, {"no Trireme run wrote"}));
}

TEST_F(Train, BadInputExits2BeforeAnythingIsWritten) {
  const auto refused = [&](const Words& changes, std::initializer_list<std::string_view> words) {
    const Outcome outcome = run(golden_job("train") + changes);
    EXPECT_FALSE(fs::exists(folder_ / "out"));
    EXPECT_TRUE(mentions(outcome.err, {"error: ", "fix: "}));
    return outcome.exited(2, words);
  };
  folder_.write("text.jsonl", R"({"text": "a"})");
  folder_.write("broken/tokenizer.json", "{");
  fs::copy(golden("models/yarn"), folder_ / "cut");
  fs::resize_file(folder_ / "cut/model.safetensors", 5000);

  EXPECT_TRUE(refused({"train.bach=1"}, {"train.batch"}));
  EXPECT_TRUE(refused({"data.eval=absent.jsonl"}, {"data.eval", "absent.jsonl"}));
  EXPECT_TRUE(refused({"data.train=" + folder_.write("bad.jsonl", "{\"input_ids\": [1, 67]}").string()},
                      {"bad.jsonl:1", "67"}));
  EXPECT_TRUE(refused({"data.train=" + folder_.write("empty.jsonl", "").string()}, {"no rows"}));
  EXPECT_TRUE(
      refused({"data.train=" + folder_.write("short.jsonl", "{\"input_ids\": [1]}").string()}, {"has a target"}));
  EXPECT_TRUE(refused({"data.train=text.jsonl"}, {"tokenizer.json"}));
  EXPECT_TRUE(refused({"data.train=text.jsonl", "model.tokenizer=broken"}, {"broken/tokenizer.json:1"}));
  EXPECT_TRUE(refused({"model.source=cut"}, {"cut/model.safetensors"}));
  EXPECT_TRUE(refused({"model.source=" + write_config(R"("model_type": "gemma2")").string()}, {"gemma2"}));
  EXPECT_TRUE(refused({"model.source=owner/name"}, {"HF_HUB_OFFLINE"}));
  EXPECT_TRUE(refused({"data.max_length=513"}, {"data.max_length", "512"}));
  EXPECT_TRUE(refused({"train.microbatch_tokens=100"}, {"train.microbatch_tokens", "150"}));
  EXPECT_TRUE(refused({"train.batch=11", "data.drop_last=true"}, {"no update"}));
  EXPECT_TRUE(refused({"parallel.pipeline=2"}, {"--ranks 2"}));
  EXPECT_TRUE(refused({"--frobnicate"}, {"--frobnicate", "trireme train --help"}));
}

TEST_F(Train, AJobThatDoesNotFitExits3BeforeItsWeightsAreLookedFor) {
  const fs::path huge =
      write_config(R"("hidden_size": 65536, "head_dim": 128, "intermediate_size": 262144, "num_hidden_layers": 100)");
  EXPECT_TRUE(run(golden_job("train") + Words{"model.source=" + huge.string()}).exited(3, {"does not fit", "TiB"}));
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(Train, SkippedUpdatesAreCountedAndRepeatedOnesStopTheRun) {
  folder_.write("rows.jsonl", "{\"input_ids\": [1, 2], \"labels\": [-100, -100]}\n{\"input_ids\": [1, 2]}");
  EXPECT_TRUE(run(golden_job("train") + Words{"data.train=rows.jsonl", "train.batch=1"})
                  .exited(0, {"1 sample with no target", "update 1 was skipped"}));
  EXPECT_EQ(status()["skipped_no_targets"].integer(), 5);
  EXPECT_FALSE(events("step")[0]["loss"]);

  EXPECT_TRUE(run(golden_job("train", "blown") + Words{"optimizer.lr=1e30", "schedule.warmup=0ba"})
                  .exited(4, {"5 updates in a row", "optimizer.lr"}));
  EXPECT_EQ(status("blown")["exit_status"].integer(), 4);
  EXPECT_EQ(status("blown")["skipped_not_finite"].integer(), 5);
  EXPECT_TRUE(mentions(status("blown")["cause"].string(), {"not finite"}));
  EXPECT_FALSE(fs::exists(folder_ / "blown/model"));
}

TEST_F(Train, ARunThatEndsNonFiniteLeavesItsWeightsOnlyInTheCheckpoint) {
  const Words changes = {"optimizer.lr=1e30", "schedule.warmup=0ba", "train.duration=3ba", "export.dtype=fp16"};
  EXPECT_TRUE(run(golden_job("train") + changes).exited(4, {"ended with an update that is not finite"}));
  EXPECT_EQ(status()["exit_status"].integer(), 4);
  EXPECT_FALSE(fs::exists(folder_ / "out/model"));
  ASSERT_TRUE(run({"export", "out", "exported"}).exited(0, {"too large for fp16"}));
  EXPECT_EQ(WeightFiles::open(folder_ / "exported").tensors()[0].dtype, DType::kBF16);
}

TEST_F(Train, DroppedSamplesAreCounted) {
  EXPECT_TRUE(run(golden_job("train") + Words{"data.drop_last=true", "train.duration=1ep"})
                  .exited(0, {"leaves out 2 samples"}));
  EXPECT_EQ(events("step").size(), 2);
}

TEST_F(Train, ATerminalGetsOneLineThatIsRedrawnAndAPipeGetsPlainLines) {
  const ScopedVariable colour("NO_COLOR", std::nullopt);
  EXPECT_TRUE(
      run_in_terminal(golden_job("train")).exited(0, {"\r\x1b[Kupdate 1/10  loss ", "tokens/s", " left\r\x1b[K"}));
  EXPECT_TRUE(run_in_terminal(golden_job("train") + Words{"train.seed=1"}).exited(2, {"\x1b[1;31merror"}));
  EXPECT_EQ(run(golden_job("train", "piped")).err.find_first_of("\r\x1b"), std::string::npos);
  const ScopedVariable no_colour("NO_COLOR", "1");
  EXPECT_EQ(run_in_terminal(golden_job("train")).err.find('\x1b'), std::string::npos);
}

}  // namespace
}  // namespace trireme::test
