// Trireme removes or replaces only what the run that owns a folder has recorded.

#include <csignal>
#include <map>
#include <random>

#include "cli/long_run.h"
#include "export/inventory.h"
#include "store/storage.h"
#include "support/s3_server.h"

namespace trireme::test {
namespace {

class Ownership : public LongRun {
 protected:
  void stop_part_way(const Words& command) const {
    Process running = start(command);
    ASSERT_TRUE(reaches(running, 2));
    running.signal(SIGTERM);
    ASSERT_TRUE(running.wait().exited(75));
  }
};

class SeededOwnership : public Ownership, public ::testing::WithParamInterface<unsigned> {};

TEST_P(SeededOwnership, EveryForeignByteOutlivesAnyCommands) {
  const Words places = {"",
                        "out/",
                        "out/model/",
                        "out/model/.git/",
                        "out/model.draft/",
                        "out/model.earlier/",
                        "out/adapter/",
                        "out/logs/",
                        "out/profile/",
                        "out/tensorboard/",
                        "out/checkpoints/",
                        "out/checkpoints/update-00000001/",
                        "out/checkpoints/update-00000002/source/",
                        "out/fallback-checkpoints/update-00000001/",
                        "shelf/",
                        "shelf/update-00000002/",
                        "shelf/update-00000003/source/",
                        "v1.draft/",
                        "v1.earlier/"};
  const Words names = {"README.md", "rank-0.txt", "rank-00000.safetensors.bak", "events.out.tfevents.1.host",
                       "a.draft"};
  std::mt19937 random(GetParam());
  const auto one_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const Words base = {"model.source=" + golden("models/qwen2").string(), "model.init=pretrained", "data.eval=null",
                      "checkpoint.every=1ba", "checkpoint.keep=1"};
  ASSERT_TRUE(run(job(1) + base + Words{"model.lora={}", "export.lora=both"}).exited(0));

  std::map<std::string, std::string> foreign;
  folder_.write("out/adapter/README.md", foreign["out/adapter/README.md"] = "a model card");
  Words settings = {"model.lora={}", "export.lora=both"};
  int64_t updates = 1;
  for (int turn = 0; turn < 30; ++turn) {
    for (int i = 0; i < 3; ++i) {
      const std::string place = one_of(places);
      const std::string name = place + one_of(names);
      folder_.write(name, foreign[name] = std::to_string(random()));
    }
    Words command;
    if (const auto kind = random() % 6; kind == 0) {
      fs::remove_all(folder_ / "v1");
      command = {"export", "out", "v1"};
    } else if (kind == 1) {
      command = {"report", "out"};
    } else if (kind == 2) {
      command = job(updates += 2) + base + settings;
    } else if (kind == 3) {
      // A kill may come in the middle of a save or a removal.
      Process killed = start(endless() + base + settings);
      ASSERT_TRUE(reaches(killed, updates + 2)) << killed.err();
      killed.signal(SIGKILL);
      killed.wait();
      command = job(updates = std::ssize(events("step")) + 1) + base + settings;
    } else {
      settings = one_of(std::vector<Words>{
          {}, {"--profile"}, {"checkpoint.folder=shelf"}, {"model.lora={}"}, {"model.lora={}", "export.lora=both"}});
      command = job(updates = 2) + base + settings + Words{one_of(Words{"--overwrite", "--overwrite=always"})};
    }
    ASSERT_TRUE(run(command).exited(0)) << "turn " << turn;
    for (const auto& [name, contents] : foreign) {
      ASSERT_TRUE(fs::exists(folder_ / name)) << name << " in turn " << turn;
      ASSERT_EQ(read_file(folder_ / name), contents) << name << " in turn " << turn;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, SeededOwnership, ::testing::Values(1, 2, 3));

TEST_F(Ownership, AReportReplacesOnlyAReportOrAFileThatIsNamed) {
  ASSERT_TRUE(run(job(1)).exited(0));
  folder_.write("report.html", "mine");
  EXPECT_TRUE(run({"report", "out", "out"}).exited(2, {"report.html", "-o"}));
  EXPECT_EQ(read_file(folder_ / "report.html"), "mine");
  EXPECT_TRUE(run({"report", "out", "out", "-o", "report.html"}).exited(0));
  EXPECT_TRUE(run({"report", "out", "out"}).exited(0));
}

TEST_F(Ownership, OverwriteLeavesNoCheckpointOfTheEarlierRunInItsFolder) {
  ASSERT_TRUE(run(job(3)).exited(0));
  const Words elsewhere = {"checkpoint.folder=shelf", "--overwrite"};
  EXPECT_TRUE(run(job(1) + elsewhere + Words{"train.from=" + checkpoint(3).string()}).exited(2, {"this job reads"}));
  ASSERT_TRUE(run(job(1) + elsewhere).exited(0));
  EXPECT_EQ(run({"export", "out", "exported", "--json"}).json()["update"].integer(), 1);
}

TEST_F(Ownership, AnExportReplacesItsOwnFilesAndSetsAUsersAside) {
  const Words lora = golden_job("train", "out", "qwen2") + Words{"train.duration=1ba", "model.lora={}"};
  folder_.write("out/logs/slurm-1.out", "the scheduler's");
  ASSERT_TRUE(run(lora).exited(0));
  folder_.write("out/model/config.json", "mine");
  ASSERT_TRUE(run(lora + Words{"export.lora=merged"}).exited(0, {"config.json was not this run's"}));
  EXPECT_EQ(read_file(folder_ / "out/model/config.json.1"), "mine");
  EXPECT_FALSE(fs::exists(folder_ / "out/model/adapter_config.json"));

  fs::rename(folder_ / "out/model", folder_ / "archive");
  fs::create_directory_symlink(folder_ / "archive", folder_ / "out/model");
  ASSERT_TRUE(run(lora + Words{"--overwrite"}).exited(0));
  EXPECT_TRUE(fs::exists(folder_ / "archive/model.safetensors"));
  EXPECT_FALSE(fs::exists(folder_ / "archive/adapter_config.json"));

  fs::create_directory(folder_ / "private");
  fs::permissions(folder_ / "private", fs::perms::owner_all);
  ASSERT_TRUE(run({"export", "out", "private"}).exited(0));
  EXPECT_EQ(fs::status(folder_ / "private").permissions(), fs::perms::owner_all);
  EXPECT_TRUE(fs::exists(folder_ / "private/adapter_config.json"));
}

TEST_F(Ownership, TheFirstFormatsOfFolderAndInventoryAreRead) {
  for (const char* name : {"model/config.json", "model/model-00001-of-00002.safetensors", "model/README.md"})
    folder_.write(std::string("out/") + name, "");
  EXPECT_EQ(Inventory(folder_ / "out", false).files_under(""), Words{});
  EXPECT_EQ(Inventory(folder_ / "out", true).files_under(""),
            (Words{"model/config.json", "model/model-00001-of-00002.safetensors"}));
  fs::copy(golden("inventory_v1.json"), folder_ / "out" / Inventory::kName);
  EXPECT_EQ(Inventory(folder_ / "out", true).files_under(""), Words{"model/config.json"});
  folder_.write("out/.trireme-files", R"({"format_version":1,"files":["../job.yaml"]})");
  EXPECT_THROW(Inventory(folder_ / "out", true), InputError);
}

TEST_F(Ownership, NoInputOfTheJobIsRemovedAndNoResultBecomesOne) {
  const Words brief = {"train.duration=1ba", "model.init=pretrained"};
  ASSERT_TRUE(run(job(1, "full")).exited(0));
  ASSERT_TRUE(run(job(1, "lora") + brief + Words{"model.source=full/model", "model.lora={}"}).exited(0));
  const std::string before = weights("full");
  EXPECT_TRUE(run(job(1, "full") + brief + Words{"model.source=lora/model", "--overwrite"})
                  .exited(2, {"full/model, which this job reads"}));
  EXPECT_TRUE(weights("full") == before);
  EXPECT_TRUE(run(job(1, "d/run") + Words{"data.train=d/**/*.jsonl"}).exited(2, {"the run's own", "metrics.jsonl"}));
  folder_.write("rows/a.jsonl", read_file(golden("models/samples.jsonl")));
  EXPECT_TRUE(run(job(1, "rows") + Words{"data.train=rows"}).exited(2, {"also the output folder"}));
}

TEST_F(Ownership, TheJobFileOutlivesAnOverwriteThatFails) {
  ASSERT_TRUE(run(job(1)).exited(0));
  fs::remove_all(folder_ / "out/logs");
  folder_.write("out/logs", "in the way");
  EXPECT_TRUE(run({"train", "out/job.yaml", "--overwrite", "train.duration=2ba"}).exited(2, {"logs"}));
  fs::remove(folder_ / "out/logs");
  EXPECT_TRUE(run({"train", "out/job.yaml"}).exited(0));
  EXPECT_EQ(status()["updates"].integer(), 2);
}

TEST_F(Ownership, CheckpointsThatAnotherRunSavedInThisOutputFolderStay) {
  ASSERT_TRUE(run(job(2, "a") + Words{"checkpoint.folder=out/checkpoints"}).exited(0));
  EXPECT_TRUE(run(job(1) + Words{"--overwrite"}).exited(2, {"the checkpoints of the run in"}));
  EXPECT_TRUE(run(job(3) + Words{"checkpoint.keep=1"}).exited(2, {"the checkpoints of the run in"}));
  EXPECT_TRUE(run(job(1) + Words{"--overwrite", "checkpoint.folder=shelf"}).exited(0));
  EXPECT_EQ(checkpoints(), std::vector<int64_t>{2});
  fs::copy(folder_ / "out", folder_ / "copy", fs::copy_options::recursive);
  EXPECT_TRUE(run(job(1, "copy") + Words{"--overwrite"}).exited(0));
  EXPECT_EQ(checkpoints("copy"), std::vector<int64_t>{1});
}

TEST_F(Ownership, AnotherRunsCheckpointsAreNotOverwritten) {
  const Words shared = {"checkpoint.folder=shared", "--overwrite"};
  ASSERT_TRUE(run(job(2, "a") + shared).exited(0));
  EXPECT_TRUE(run(job(1, "b") + shared + Words{"optimizer.lr=0.5"}).exited(2, {"the checkpoints of the run in"}));
  EXPECT_TRUE(run(job(4, "b") + Words{shared[0], "checkpoint.keep=1"}).exited(2, {"the checkpoints of the run in"}));
  EXPECT_TRUE(fs::exists(folder_ / "shared/update-00000002/manifest.json"));
  fs::rename(folder_ / "a", folder_ / "moved");
  EXPECT_TRUE(run(job(1, "moved") + shared).exited(0));
  EXPECT_FALSE(fs::exists(folder_ / "shared/update-00000002"));
  EXPECT_TRUE(run(job(1, ".") + shared + Words{"--overwrite=always"}).exited(2, {"the checkpoints of the run in"}))
      << "a folder around them does not own them";
  EXPECT_TRUE(fs::exists(folder_ / "shared/update-00000001/manifest.json"));
}

TEST_F(Ownership, AnUnfinishedRunGoesOnInANewOutputFolder) {
  stop_part_way(endless() + Words{"checkpoint.folder=shared"});
  const int64_t updates = std::ssize(events("step")) + 1;
  EXPECT_TRUE(run(job(updates, "next") + Words{"checkpoint.folder=shared"}).exited(0, {"resuming from"}));
}

TEST_F(Ownership, OverwriteResumesOnlyAnUnfinishedRunOfTheSameJobThatNoPersonStarts) {
  fs::copy(golden("models/samples.jsonl"), folder_ / "rows.jsonl");
  const Words rows = {"data.train=rows.jsonl"};
  stop_part_way(endless() + rows);
  const int64_t updates = std::ssize(events("step")) + 1;
  fs::copy(folder_ / "out", folder_ / "stopped", fs::copy_options::recursive);
  const auto resumes = [&](const Words& changes, bool in_terminal = false) {
    fs::remove_all(folder_ / "out");
    fs::copy(folder_ / "stopped", folder_ / "out", fs::copy_options::recursive);
    const Words command = job(updates) + rows + changes;
    EXPECT_TRUE((in_terminal ? run_in_terminal(command) : run(command)).exited(0));
    return static_cast<bool>(status()["resumed_from"]);
  };
  EXPECT_TRUE(resumes({"--overwrite", "--ranks=2"}));
  EXPECT_TRUE(run(job(updates) + rows + Words{"--overwrite"}).exited(0));
  EXPECT_FALSE(status()["resumed_from"]) << "it had finished";
  EXPECT_FALSE(resumes({"--overwrite=always"}));
  EXPECT_FALSE(resumes({"--overwrite"}, /*in_terminal=*/true));
  EXPECT_FALSE(resumes({"--overwrite", "--ranks=2"}, /*in_terminal=*/true));
  for (const char* variable : {"SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT"}) {
    const ScopedVariable restarted(variable, "1");
    EXPECT_TRUE(resumes({"--overwrite"}, /*in_terminal=*/true)) << variable;
  }
  EXPECT_FALSE(resumes({"--overwrite", "optimizer.lr=0.001"}));
  File(folder_ / "rows.jsonl", File::Mode::kAppend).write("{\"input_ids\": [1, 2]}\n");
  EXPECT_FALSE(resumes({"--overwrite", "--ranks=2"}));
  EXPECT_TRUE(run(job(1) + Words{"--overwrite=sometimes"}).exited(2, {"sometimes"}));
}

TEST_F(Ownership, AnotherToolsCheckpointsRefuseAJobThatAsksToResume) {
  folder_.write("out/checkpoint-500/trainer_state.json", "{}");
  EXPECT_TRUE(run({"train", "--", "--model_name_or_path", model_, "--train_file", golden("models/samples.jsonl"),
                   "--output_dir", "out", "--resume_from_checkpoint", "True"})
                  .exited(2, {"checkpoint-500", "would start from nothing"}));
}

TEST_F(Ownership, AnotherToolsCheckpointsInS3RefuseItToo) {
  if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  const S3Server server;
  open_storage("s3://bucket/run")->write("ep0-ba500/__0_0.distcp", "theirs");
  folder_.write("foundry.yaml", R"(
model: {name: hf_causal_lm, pretrained_model_name_or_path: )" +
                                    model_.string() + R"(}
train_loader: {name: finetuning, dataset: {hf_name: json, hf_kwargs: {data_files: rows.jsonl}, split: train}}
max_seq_len: 48
max_duration: 1ba
global_train_batch_size: 4
save_folder: s3://bucket/run
autoresume: true
)");
  EXPECT_TRUE(run({"train", "foundry.yaml"}).exited(2, {"ep0-ba500", "would start from nothing"}));
  EXPECT_TRUE(run({"train", "foundry.yaml", "--ranks=2"}).exited(2, {"ep0-ba500", "would start from nothing"}));
}

}  // namespace
}  // namespace trireme::test
