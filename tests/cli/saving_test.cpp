// A run saves while it can, and stops when it cannot.

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/long_run.h"
#include "support/s3_server.h"
#include "train/checkpoint/checkpoint_store.h"
#include "train/prefix_lease.h"

namespace trireme::test {
namespace {

using Saving = LongRun;

TEST_F(Saving, ASchedulersWarningSaves) {
  for (const int signal : {SIGUSR2, SIGXCPU}) {
    const std::string output = std::to_string(signal);
    Process running = start(endless(output));
    ASSERT_TRUE(reaches(running, 2, output));
    running.signal(signal);
    EXPECT_TRUE(running.wait().exited(75, {signal_name(signal)}));
    EXPECT_EQ(checkpoints(output), std::vector{status(output)["last_update"].integer()});
  }
}

TEST_F(Saving, MetricsThatCannotBeWrittenCostNoTraining) {
  const Words tiny = {"data.eval=null",
                      "model.config={hidden_size: 8, intermediate_size: 8, num_hidden_layers: 1, "
                      "num_attention_heads: 1, num_key_value_heads: 1}"};
  EXPECT_TRUE(run_command(Words{"sh", "-c", R"(ulimit -f 128; exec "$@")", "sh", path()} + job(600) + tiny)
                  .exited(0, {"a gap in the metrics"}));
  EXPECT_LT(events("step").size(), 600);
  EXPECT_EQ(status()["model_update"].integer(), 600);
}

// A folder in a draft's place makes that write fail.
TEST_F(Saving, WhatTheStoreKeepsRefusingGoesToTheOutputFolder) {
  for (const char* background : {"checkpoint.background=false", "checkpoint.background=true"}) {
    for (const char* name : {"out", "shelf"}) fs::remove_all(folder_ / name);
    for (const char* update : {"2", "3", "4", "5"})
      folder_.write(std::string("shelf/update-0000000") + update + "/manifest.json.draft/obstacle", "");
    const Words changes = {"checkpoint.folder=shelf", "checkpoint.every=1ba", "checkpoint.keep=1", "--ranks=2",
                           background};
    ASSERT_TRUE(run(job(5) + changes).exited(0, {"refuses checkpoints"}));
    EXPECT_EQ(status()["checkpoint"].string(), folder_ / "out/fallback-checkpoints/update-00000005");
    EXPECT_TRUE(fs::exists(folder_ / "shelf/update-00000001/manifest.json"));
    EXPECT_EQ(run({"export", "out", std::string("of ") + background, "--json"}).json()["update"].integer(), 5);

    ASSERT_TRUE(run(job(6) + changes).exited(0, {"resuming from", "fallback-checkpoints/update-00000005"}));
    EXPECT_TRUE(fs::is_empty(folder_ / "out/fallback-checkpoints"));
    EXPECT_FALSE(fs::exists(folder_ / "shelf/update-00000001"));
  }
  ASSERT_TRUE(run(job(6, "unbroken") + Words{"--ranks=2"}).exited(0));
  EXPECT_TRUE(weights() == weights("unbroken"));
}

TEST_F(Saving, AUrlIsNoDestination) {
  EXPECT_TRUE(run({"export", "out", "s3://bucket/model"}).exited(2, {"local path"}));
  EXPECT_TRUE(run({"report", "out", "-o", "s3://bucket/report.html"}).exited(2, {"local path"}));
  EXPECT_FALSE(fs::exists(folder_ / "s3:"));
}

TEST_F(Saving, TheBestIsExportedFromWhicheverFolderHoldsIt) {
  const Words changes = {"checkpoint.folder=shelf", "checkpoint.keep_best=true", "eval.every=2ba"};
  ASSERT_TRUE(run(job(2) + changes).exited(0));
  ASSERT_TRUE(run(job(4) + changes).exited(0));
  const fs::path best = status()["best_checkpoint"].string();
  // A later checkpoint that is no better, since this run stops before it evaluates.
  Process running = start(endless() + changes + Words{"eval.every=1000000ba"});
  ASSERT_TRUE(reaches(running, 6));
  running.signal(SIGTERM);
  ASSERT_TRUE(running.wait().exited(75));
  const fs::path newest = status()["checkpoint"].string();
  const fs::path fallback = folder_ / "out/fallback-checkpoints";
  fs::create_directory(fallback);
  for (const fs::path& moved : {best, newest}) {
    fs::rename(moved, fallback / moved.filename());
    const Outcome outcome = run({"export", "out", moved.filename(), "--json"});
    ASSERT_TRUE(outcome.exited(0));
    EXPECT_EQ(fs::path(outcome.json()["checkpoint"].string()).filename(), best.filename());
    fs::rename(fallback / moved.filename(), moved);
  }
}

TEST_F(Saving, ARunThatCanSaveNothingForLongStopsAndSaysSo) {
  for (int update = 2; update <= 8; ++update) {
    for (const std::string shelf : {"shelf", "out/fallback-checkpoints"})
      folder_.write(shelf + "/update-0000000" + std::to_string(update) + "/manifest.json.draft/obstacle", "");
  }
  const Words command = job(9) + Words{"checkpoint.folder=shelf", "checkpoint.every=1ba", "--ranks=2"};
  {
    const ScopedVariable timeout("TRIREME_SAVE_TIMEOUT", "soon");
    EXPECT_TRUE(run(command).exited(2, {"TRIREME_SAVE_TIMEOUT", "'soon'"}));
  }
  {
    const ScopedVariable timeout("TRIREME_SAVE_TIMEOUT", "0");
    EXPECT_TRUE(run(command).exited(4, {"every save has failed", "stopped after 3 updates", "manifest.json"}));
    EXPECT_FALSE(status()["may_pass"].boolean());
  }
  EXPECT_TRUE(run(command).exited(0, {"resuming from", "was not saved"})) << "a short outage stops nothing";
}

TEST_F(Saving, ATensorBoardFolderThatCannotBeMadeCostsNoTraining) {
  folder_.write("out/tensorboard", "a file");
  EXPECT_TRUE(run(job(2)).exited(0, {"without TensorBoard's events"}));
  EXPECT_EQ(read_file(folder_ / "out/tensorboard"), "a file");
}

TEST_F(Saving, ASaveDoesNotLookAtTheCheckpointsThatAreKept) {
  const Words all = {"checkpoint.keep=all", "checkpoint.every=1ba"};
  ASSERT_TRUE(run(job(2) + all).exited(0));
  const int watch = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  ASSERT_GE(::inotify_add_watch(watch, checkpoint(1).c_str(), IN_OPEN | IN_CLOSE), 0);
  const auto bytes_of_events_until = [&](int64_t update) {
    EXPECT_TRUE(run(job(update) + all).exited(0));
    std::array<char, 1 << 16> events{};
    return ::read(watch, events.data(), events.size());
  };
  const ssize_t with_one_save = bytes_of_events_until(3);
  EXPECT_GT(with_one_save, 0);
  EXPECT_EQ(bytes_of_events_until(23), with_one_save);
  EXPECT_EQ(checkpoints().size(), 23);
  ::close(watch);
}

TEST_F(Saving, APrefixInS3HasOneOwnerWhoOutlastsAnOutage) {
  if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  S3Server server;
  server.environment().set("AWS_MAX_ATTEMPTS", "1");
  const Words prefix = {"checkpoint.folder=s3://bucket/sweep"};
  const auto storage = open_storage("s3://bucket/sweep");
  storage->write("notes.txt", "mine");
  Process running = start(endless() + prefix);
  ASSERT_TRUE(reaches(running, 2));
  EXPECT_TRUE(run(job(1, "other") + prefix + Words{"--overwrite=always"}).exited(2, {"still going"}));

  server.kill();
  std::this_thread::sleep_for(PrefixLease::kTerms.renewal + std::chrono::seconds(1));
  ASSERT_TRUE(reaches(running, std::ssize(events("step")) + 2)) << running.err();
  server.start();
  running.signal(SIGTERM);
  ASSERT_TRUE(running.wait().exited(75, {"saved s3://bucket/sweep/"}));
  EXPECT_TRUE(storage->list(".trireme-lease").empty());

  EXPECT_TRUE(run(job(1, "other") + prefix + Words{"--overwrite=always"}).exited(2, {"the checkpoints of the run in"}));
  ASSERT_TRUE(run(job(1) + prefix + Words{"--overwrite=always"}).exited(0));
  EXPECT_EQ(CheckpointStore("s3://bucket/sweep").list().size(), 1);
  EXPECT_EQ(storage->read_all({"notes.txt", 4}), "mine");
}

}  // namespace
}  // namespace trireme::test
