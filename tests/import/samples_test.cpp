// Published job files, which are not ours to ship: TRIREME_SAMPLES names a folder with jobs/ and models/.

#include "import/importing.h"

namespace trireme::test {
namespace {

class PublishedJobs : public Importing {
 protected:
  void SetUp() override {
    const std::optional<std::string> folder = environment_variable("TRIREME_SAMPLES");
    if (!folder) GTEST_SKIP() << "TRIREME_SAMPLES is not set";
    samples_ = *folder;
  }

  std::vector<fs::path> jobs_of(const char* tool) const {
    std::vector<fs::path> files(fs::directory_iterator(samples_ / "jobs" / tool), {});
    EXPECT_FALSE(files.empty());
    return files;
  }
  std::string llama() const { return (samples_ / "models/Llama-3.1-8B-Instruct").string(); }

  void expect_plan(const fs::path& job, const Words& more) const {
    const Outcome outcome = run(Words{"plan", job, "--ranks=32", "--device=h100", "--json"} + more);
    ASSERT_TRUE(outcome.exited(0));
    EXPECT_GT(outcome.json()["parameters"].integer(), 100'000'000);
  }
  void expect_two_updates(const fs::path& job, const Words& more) const {
    ASSERT_TRUE(run(Words{"train", job, "--overwrite", "output=out"} + more).exited(0));
    EXPECT_EQ(events("step").size(), 2);
  }

  fs::path samples_;
};

TEST_F(PublishedJobs, OfFoundryPlanAndTrain) {
  const fs::path here = golden("import/foundry");
  for (const fs::path& job : jobs_of("foundry")) {
    SCOPED_TRACE(job);
    const std::string text = read_file(job);
    const bool has_own_shape = text.find("name: mpt_causal_lm") != std::string::npos;
    expect_plan(job, has_own_shape ? Words() : Words{"model.source=" + llama()});
    const fs::path rows = here / (text.find("name: text") != std::string::npos ? "shards/tokens" : "pairs/train.jsonl");
    expect_two_updates(job, {"model.source=" + golden("models/llama3_1").string(),
                             "model.tokenizer=" + (here / "tokenizer").string(), "data.train=" + rows.string(),
                             "data.eval=" + rows.string(), "max_duration=2ba", "global_train_batch_size=4"});
  }
}

TEST_F(PublishedJobs, OfTorchtunePlanAndTrain) {
  const fs::path here = golden("import/torchtune");
  for (const fs::path& job : jobs_of("torchtune")) {
    SCOPED_TRACE(job);
    expect_plan(job, {});
    expect_two_updates(job, {"model.source=" + (here / "model").string(), "device=cpu", "train.duration=2ba",
                             "data.train=" + (here / "rows.jsonl").string(), "gradient_accumulation_steps=1"});
  }
}

TEST_F(PublishedJobs, OfDeepSpeedPlanAndTrain) {
  const fs::path here = golden("import/trainer");
  for (const fs::path& job : jobs_of("deepspeed")) {
    SCOPED_TRACE(job);
    const Words flags = {"--", "--bf16", "--max_steps=2", "--data_path", here / "alpaca.json", "--model_name_or_path"};
    expect_plan(job, flags + Words{llama(), "--lora_r=8"});
    expect_two_updates(job, flags + Words{here / "model"});
  }
}

}  // namespace
}  // namespace trireme::test
