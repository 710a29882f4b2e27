#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>

#include "cli/long_run.h"
#include "store/weight_files.h"
#include "support/s3_server.h"
#include "train/checkpoint/checkpoint_store.h"

namespace trireme::test {
namespace {

using Updates = std::vector<int64_t>;

void flip_a_bit(const fs::path& file, double where) {
  std::string bytes = read_file(file);
  bytes[static_cast<size_t>(where * static_cast<double>(bytes.size()))] ^= 1;
  write_file_atomically(file, bytes);
}

class Checkpoints : public LongRun {
 protected:
  ::testing::AssertionResult matches(const std::string& a, const std::string& b) const {
    const std::vector<Json> first = events("step", a);
    const std::vector<Json> second = events("step", b);
    if (first.size() != second.size())
      return ::testing::AssertionFailure() << first.size() << " and " << second.size() << " steps";
    for (size_t i = 0; i < first.size(); ++i) {
      for (const auto& [key, tolerance] :
           {std::pair{"step", 0.0}, {"loss", 1e-5}, {"grad_norm", 1e-4}, {"lr", 0}, {"tokens", 0}, {"targets", 0}}) {
        if (std::fabs(first[i][key].number() - second[i][key].number()) > tolerance * first[i][key].number())
          return ::testing::AssertionFailure() << key << " of step " << i + 1;
      }
    }
    return same_weights(a + "/model", b + "/model", 1e-5);
  }

  ::testing::AssertionResult same_weights(const std::string& a, const std::string& b, float tolerance) const {
    const WeightFiles first = WeightFiles::open(folder_ / a);
    const WeightFiles second = WeightFiles::open(folder_ / b);
    for (const StoredTensor& tensor : first.tensors()) {
      std::vector<float> wanted(tensor.elements);
      std::vector<float> got(tensor.elements);
      first.read(tensor, 0, tensor.elements, wanted.data());
      second.read(*second.find(tensor.name), 0, tensor.elements, got.data());
      if (!std::ranges::equal(got, wanted, [&](float x, float y) { return std::fabs(x - y) <= tolerance; }))
        return ::testing::AssertionFailure() << tensor.name;
    }
    return ::testing::AssertionSuccess();
  }
};

class ExactResume : public Checkpoints, public ::testing::WithParamInterface<Words> {};

// P31, and P5 and P7 across a restart. Update 4 is in the middle of the second epoch.
TEST_P(ExactResume, GivesTheBitsOfAnUnbrokenRun) {
  const Words changes = Words{"schedule.name=cosine", "eval.every=2ba", "eval.first=true", "checkpoint.every=4ba",
                              "checkpoint.keep=all"} +
                        GetParam();
  ASSERT_TRUE(run(job(9) + changes).exited(0));
  EXPECT_EQ(checkpoints(), (Updates{4, 8, 9}));
  fs::copy(folder_ / "out", folder_ / "unbroken", fs::copy_options::recursive);
  rewind_to(4);
  File(folder_ / "out/metrics.jsonl", File::Mode::kAppend).write(R"({"event":"st)");
  ASSERT_TRUE(run(job(9) + changes).exited(0, {"resuming from", "update-00000004"}));
  EXPECT_TRUE(same_bits("out", "unbroken"));
  EXPECT_EQ(status()["resumed_from"].integer(), 4);
}

INSTANTIATE_TEST_SUITE_P(
    Layouts, ExactResume,
    ::testing::Values(Words{"train.precision=bf16", "train.microbatch_tokens=64"},
                      Words{"train.precision=bf16", "train.master_dtype=bf16", "train.gradient_dtype=bf16",
                            "optimizer.state_dtype=bf16", "checkpoint.background=true"},
                      Words{"optimizer.name=lion", "parallel.offload=optimizer"},
                      Words{"--ranks=3", "parallel.zero=3", "parallel.offload=all", "checkpoint.background=true"},
                      Words{"--ranks=4", "parallel.pipeline=2", "parallel.zero=0"}));

// P32 and P35.
TEST_F(Checkpoints, AnyOtherLayoutGoesOnWithTheSameTraining) {
  ASSERT_TRUE(run(job(12, "unbroken")).exited(0));
  int64_t updates = 0;
  for (const Words& layout : {Words{"--ranks=4", "parallel.tensor=2", "parallel.zero=3"}, Words{},
                              Words{"--ranks=2", "parallel.pipeline=2"}, Words{"--ranks=4", "parallel.tensor=4"},
                              Words{"--ranks=3", "parallel.zero=2"}, Words{"--ranks=2", "parallel.tensor=2"}}) {
    ASSERT_TRUE(run(job(updates += 2) + layout).exited(0));
  }
  EXPECT_EQ(status()["resumed_from"].integer(), 10);
  EXPECT_TRUE(matches("out", "unbroken"));

  fs::remove_all(model_);
  ASSERT_TRUE(run({"export", checkpoint(12), "exported"}).exited(0));
  for (const fs::directory_entry& file : fs::directory_iterator(folder_ / "out/model"))
    EXPECT_TRUE(read_file(file) == read_file(folder_ / "exported" / file.path().filename())) << file;
  EXPECT_EQ(run({"export", "out", "half", "export.dtype=bf16", "--json"}).json()["update"].integer(), 12);
  EXPECT_EQ(WeightFiles::open(folder_ / "half").tensors()[0].dtype, DType::kBF16);
  EXPECT_TRUE(run({"export", "out", "half"}).exited(2, {"half", "not an empty folder"}));
  EXPECT_TRUE(run({"export", "out/logs", "other"}).exited(2, {"no whole checkpoint"}));
}

// P33.
TEST_F(Checkpoints, ADamagedOrIncompleteOneIsNamedAndSkipped) {
  const Words command = job(6) + Words{"checkpoint.every=2ba", "checkpoint.keep=all"};
  ASSERT_TRUE(run(command).exited(0));
  fs::copy(folder_ / "out", folder_ / "unbroken", fs::copy_options::recursive);
  const fs::path tensors = checkpoint(4) / "rank-00000.safetensors";
  const fs::path manifest = checkpoint(4) / "manifest.json";
  for (const auto& [harm, words] : std::initializer_list<std::pair<std::function<void()>, const char*>>{
           {[&] { flip_a_bit(tensors, 0.99); }, "checksum"},
           {[&] { flip_a_bit(tensors, 0.001); }, "checksum"},
           {[&] { fs::resize_file(tensors, 5000); }, "5,000 bytes"},
           {[&] { fs::remove(tensors); }, "missing"},
           {[&] { flip_a_bit(checkpoint(4) / "source/config.json", 0.5); }, "config.json"},
           {[&] { flip_a_bit(manifest, 0.9); }, "manifest.json"},
           {[&] { fs::resize_file(manifest, 0); }, "manifest.json"},
           {[&] { fs::remove(manifest); }, "incomplete"}}) {
    rewind_to(4);
    harm();
    ASSERT_TRUE(run(command).exited(
        0, {"skipping " + checkpoint(4).string(), words, "resuming from " + checkpoint(2).string()}));
    EXPECT_TRUE(same_bits("out", "unbroken"));
  }
  rewind_to(2);
  flip_a_bit(checkpoint(2) / "rank-00000.safetensors", 0.5);
  EXPECT_TRUE(run({"export", checkpoint(2), "exported"}).exited(2, {"rank-00000.safetensors", "checksum"}));
  EXPECT_FALSE(fs::exists(folder_ / "exported"));
  ASSERT_TRUE(run(command).exited(0, {"damaged", "from the beginning"}));
  EXPECT_TRUE(same_bits("out", "unbroken"));
}

TEST_F(Checkpoints, DamageThatOneRankFindsSendsAllBack) {
  const Words command = job(4) + Words{"checkpoint.every=2ba", "--ranks=2", "parallel.zero=1"};
  ASSERT_TRUE(run(command).exited(0));
  fs::copy(folder_ / "out", folder_ / "unbroken", fs::copy_options::recursive);
  rewind_to(4);
  flip_a_bit(checkpoint(4) / "rank-00001.safetensors", 0.5);
  ASSERT_TRUE(
      run(command).exited(0, {"rank 1 on", "rank-00001.safetensors", "resuming from " + checkpoint(2).string()}));
  EXPECT_TRUE(same_bits("out", "unbroken"));
}

// P33. A folder in a draft's place makes that write fail.
TEST_F(Checkpoints, AWriteThatFailsAtAnyPointCostsNoCheckpoint) {
  for (const char* background : {"checkpoint.background=false", "checkpoint.background=true"}) {
    fs::remove_all(folder_ / "out");
    int64_t update = 1;
    for (const char* name : {"source/config.json", "rank-00000.safetensors", "rank-00001.safetensors", "manifest.json"})
      fs::create_directories(checkpoint(++update) / (std::string(name) + ".draft"));
    const Outcome outcome = run(job(5) + Words{"checkpoint.every=1ba", "checkpoint.keep=1", "--ranks=2", background});
    EXPECT_TRUE(outcome.exited(4, {"update 2 was not saved", "update 4 was not saved: rank 1 on",
                                   "update-00000001 is still whole", "the model was written, but"}));
    EXPECT_EQ(status()["failed_saves"].integer(), 4);
    EXPECT_EQ(checkpoints(), Updates{1});
  }
  EXPECT_TRUE(run(job(5) + Words{"--ranks=2"}).exited(0, {"resuming from " + checkpoint(1).string()}));
}

TEST_F(Checkpoints, AFileSizeLimitIsAnErrorAndNotASignal) {
  ASSERT_TRUE(run(job(2)).exited(0));
  EXPECT_TRUE(run_command(Words{"sh", "-c", R"(ulimit -f 128; exec "$@")", "sh", path()} + job(4))
                  .exited(4, {"was not saved", "File too large"}));
  EXPECT_EQ(status()["exit_status"].integer(), 4);
  EXPECT_EQ(checkpoints(), Updates{2});
  EXPECT_TRUE(fs::exists(folder_ / "out/model/model.safetensors"));
}

// P34.
TEST_F(Checkpoints, TheNewestAreKeptWhateverTheirTimesSay) {
  ASSERT_TRUE(run(job(9) + Words{"checkpoint.every=1ba"}).exited(0));
  for (const auto& entry : fs::recursive_directory_iterator(folder_ / "out/checkpoints"))
    fs::last_write_time(entry, fs::file_time_type::clock::now() + std::chrono::hours(24));
  folder_.write("out/checkpoints/notes.txt", "mine");
  ASSERT_TRUE(run(job(11) + Words{"checkpoint.every=1ba"}).exited(0));
  EXPECT_EQ(checkpoints(), (Updates{10, 11}));
  ASSERT_TRUE(run(job(3) + Words{"--overwrite"}).exited(0));
  EXPECT_EQ(checkpoints(), Updates{3});
  EXPECT_EQ(read_file(folder_ / "out/checkpoints/notes.txt"), "mine");
  ASSERT_TRUE(run(job(3, "none") + Words{"checkpoint.every=null"}).exited(0));
  EXPECT_FALSE(fs::exists(folder_ / "none/checkpoints"));
  EXPECT_TRUE(run(job(4, "none")).exited(2, {"no checkpoint to go on from"}));
}

// P34. Training on a pair of tokens makes the set that contradicts it worse with every update.
TEST_F(Checkpoints, TheBestIsKeptBesideTheNewestAndAcrossAResume) {
  folder_.write("agrees.jsonl", R"({"input_ids": [1, 2]})");
  folder_.write("differs.jsonl", R"({"input_ids": [1, 3]})");
  const Words changes = {"data.train=agrees.jsonl", "data.eval={same: agrees.jsonl, other: differs.jsonl}",
                         "eval.every=10ba", "checkpoint.keep=1", "optimizer.lr=0.01"};
  ASSERT_TRUE(run(job(20) + changes + Words{"checkpoint.keep_best=other"})
                  .exited(0, {"evaluation on other", "the best so far"}));
  ASSERT_TRUE(run(job(30) + changes + Words{"checkpoint.keep_best=other"}).exited(0));
  const std::vector<Json> evaluations = events("eval");
  ASSERT_EQ(evaluations.size(), 6);
  EXPECT_EQ(evaluations[0]["set"].string() + evaluations[1]["set"].string(), "sameother");
  ASSERT_LT(evaluations[1]["loss"].number(),
            std::min(evaluations[3]["loss"].number(), evaluations[5]["loss"].number()));
  EXPECT_EQ(checkpoints(), (Updates{10, 30}));
  EXPECT_EQ(status()["best_checkpoint"].string(), checkpoint(10));

  Words evaluate = job(1) + changes + Words{"train.from=" + checkpoint(10).string(), "--json"};
  evaluate[0] = "eval";
  EXPECT_NEAR(run(evaluate).json()["sets"]["other"]["loss"].number(), evaluations[1]["loss"].number(), 1e-5);
  EXPECT_TRUE(run(job(1, "x") + changes + Words{"checkpoint.keep_best=otter"}).exited(2, {"'otter'", "same or other"}));
  EXPECT_TRUE(
      run(job(1, "x") + Words{"checkpoint.keep_best=true", "data.eval=null"}).exited(2, {"nothing to evaluate"}));
}

TEST_F(Checkpoints, ABenchmarkThatStopsEarlyDoesNotCountAsTheLongerRun) {
  ASSERT_TRUE(run(job(2)).exited(0));
  const Words benchmark = {"/usr/bin/env", "DATA_FD=1", "VOIR_EARLYSTOP_COUNT=1", "VOIR_EARLYSTOP_SKIP=0", path()};
  ASSERT_TRUE(run_command(benchmark + job(6)).exited(0, {"stopped early"}));
  EXPECT_TRUE(run(job(6)).exited(0, {"resuming from"}));
  EXPECT_EQ(events("step").size(), 6);
}

TEST_F(Checkpoints, AnotherJobIsRefusedButALongerOneIsTheSame) {
  fs::copy(golden("models/samples.jsonl"), folder_ / "rows.jsonl");
  const Words cosine = {"schedule.name=cosine", "data.train=rows.jsonl"};
  ASSERT_TRUE(run(job(4) + cosine + Words{"train.precision=bf16", "train.microbatch_tokens=64"}).exited(0));
  const std::string metrics = read_file(folder_ / "out/metrics.jsonl");
  const Words automatic = cosine + Words{"train.precision=auto"};
  const Outcome again = run(job(4) + automatic + Words{"--json"});
  EXPECT_TRUE(again.exited(0, {"finished already", "train.precision=bf16", "train.microbatch_tokens=64"}));
  EXPECT_TRUE(prints_status(again));

  EXPECT_TRUE(run(job(8) + automatic + Words{"optimizer.lr=0.5", "train.seed=3"})
                  .exited(2, {"different job", "optimizer.lr was 0.003, and is now 0.5", "train.seed"}));
  EXPECT_TRUE(run(job(8) + cosine).exited(2, {"train.precision was bf16"}));
  EXPECT_TRUE(run(job(3) + automatic).exited(2, {"train.duration", "update-00000004"}));
  EXPECT_TRUE(run(job(8, "elsewhere") + automatic + Words{"train.batch=2", "checkpoint.folder=out/checkpoints"})
                  .exited(2, {"different job", "train.batch"}));
  EXPECT_TRUE(
      run(job(8) + automatic + Words{"checkpoint.folder=empty"}).exited(2, {"checkpoints are in", "out/checkpoints"}));
  File(folder_ / "rows.jsonl", File::Mode::kAppend).write("{\"input_ids\": [1, 2]}\n");
  EXPECT_TRUE(run(job(8) + automatic).exited(2, {"the training data had 10 samples", "11 samples"}));
  EXPECT_EQ(read_file(folder_ / "out/metrics.jsonl"), metrics);

  EXPECT_TRUE(run(job(8) + Words{"schedule.name=cosine", "train.precision=auto"})
                  .exited(0, {"had 4 updates and now has 8", "jumps from 1.500e-03 to 2.250e-03"}));
  EXPECT_EQ(events("step").size(), 8);
}

TEST_F(Checkpoints, ALiveRunsFolderIsRefusedAndADeadOnesIsFreeAtOnce) {
  Process first = start(endless() + Words{"checkpoint.every=2ba"});
  ASSERT_TRUE(reaches(first, 3));
  first.signal(SIGSTOP);
  EXPECT_TRUE(run(endless() + Words{"--overwrite"}).exited(2, {"still going"}));
  EXPECT_TRUE(run(endless("other") + Words{"checkpoint.folder=out"}).exited(2, {"checkpoint.folder", "still going"}));
  first.signal(SIGKILL);
  first.wait();
  EXPECT_TRUE(resumes_exactly({}));
}

TEST_F(Checkpoints, ANewRunStartsFromAnOldOnesWeights) {
  ASSERT_TRUE(run(job(3, "old") + Words{"--ranks=2"}).exited(0));
  const Words changes = {"model.init=pretrained", "optimizer.lr=0.001", "train.batch=3"};
  ASSERT_TRUE(run(job(4, "unbroken") + changes + Words{"model.source=old/model"}).exited(0));
  ASSERT_TRUE(run(job(2) + changes + Words{"train.from=old", "eval.every=1000ba", "data.eval=null"})
                  .exited(0, {"starting from the weights of", "update-00000003"}));
  EXPECT_TRUE(run(job(2, "wider") + Words{"train.from=old", "model.source=" + golden("models/llama2").string()})
                  .exited(2, {"do not fit", "should be"}));
  EXPECT_TRUE(run(job(2, "old") + Words{"train.from=old", "--overwrite"}).exited(2, {"which this job reads"}));
  fs::remove_all(folder_ / "old");
  EXPECT_TRUE(run(job(2, "lost") + Words{"train.from=old"}).exited(2, {"train.from", "absent"}));
  ASSERT_TRUE(run(job(4) + changes + Words{"train.from=old"}).exited(0, {"resuming"}));
  EXPECT_TRUE(same_bits("out", "unbroken"));
}

TEST_F(Checkpoints, TheFirstFormatStillResumesAndALaterOneIsRefused) {
  const fs::path fixture = golden("checkpoint_v1");
  const Words changes = {"model.source=" + (fixture / "update-00000002/source").string(), "checkpoint.folder=shelf"};
  fs::copy(fixture, folder_ / "shelf", fs::copy_options::recursive);
  fs::create_directory(folder_ / "out");
  for (const char* name : {"record.json", "metrics.jsonl", "status.json"}) fs::copy(fixture / name, folder_ / "out");
  ASSERT_TRUE(run(job(4) + changes).exited(0, {"resuming from", "on 2 ranks"}));
  ASSERT_TRUE(run(job(4, "unbroken") + Words{changes[0]}).exited(0));
  EXPECT_TRUE(matches("out", "unbroken"));
  EXPECT_TRUE(run({"export", fixture, "exported"}).exited(0));

  folder_.write("shelf/update-00000005/manifest.json", R"({"format":"trireme-checkpoint","format_version":2})");
  EXPECT_TRUE(run(job(6) + changes).exited(2, {"format version 2"}));
}

TEST_F(Checkpoints, ThePlanShowsTheBackgroundCopy) {
  const auto plan = [&](const Words& changes) {
    Words command = job(1) + changes + Words{"--json"};
    command[0] = "plan";
    return run(command).json();
  };
  const auto first_rank = [](const Json& json, const char* key) { return json["ranks"].items()[0][key].integer(); };
  const Json without = plan({});
  const Json with = plan({"checkpoint.background=true"});
  EXPECT_FALSE(without["settings"]["checkpoint.background"].boolean());
  EXPECT_EQ(first_rank(with, "checkpoint_copy_bytes"), 12 * with["parameters"].integer());
  EXPECT_EQ(first_rank(with, "host_bytes") - first_rank(without, "host_bytes"), 12 * with["parameters"].integer());

  const Json roomy = plan({"--device=h100"});
  EXPECT_TRUE(roomy["settings"]["checkpoint.background"].boolean());
  const Json tight = plan({"--device=h100", "--host-memory=" + std::to_string(roomy["node_bytes"].integer() - 1)});
  EXPECT_TRUE(tight["fits"].boolean());
  EXPECT_FALSE(tight["settings"]["checkpoint.background"].boolean());
}

TEST_F(Checkpoints, InS3AnOutageCostsNoneAndIsReported) {
  if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  S3Server server;
  server.environment().set("AWS_MAX_ATTEMPTS", "1");
  const Words changes = {"checkpoint.folder=s3://bucket/runs/a b", "--ranks=2"};
  const Words often = changes + Words{"checkpoint.every=5ba", "checkpoint.background=true"};
  ASSERT_TRUE(run(job(6) + often).exited(0, {"saved s3://bucket/runs/a b/update-00000006"}));

  Process running = start(endless() + often);
  ASSERT_TRUE(running.await([&] { return running.err().find("update-00000010") != std::string::npos; }));
  EXPECT_TRUE(run(endless("other") + Words{changes[0]}).exited(2, {"checkpoint.folder", "still going"}));
  server.kill();
  ASSERT_TRUE(running.await([&] { return running.err().find("was not saved") != std::string::npos; }));
  running.signal(SIGTERM);
  EXPECT_TRUE(running.wait().exited(75, {"is still whole", "fallback-checkpoints"}));
  EXPECT_TRUE(run(endless() + changes).exited(4, {"s3://bucket"}));

  server.start();
  const int64_t updates = std::ssize(events("step")) + 1;
  fs::remove_all(folder_ / "out");  // as on a fresh host
  ASSERT_TRUE(run(job(updates) + changes).exited(0, {"resuming from s3://"}));
  ASSERT_TRUE(run(job(updates, "unbroken") + Words{"--ranks=2"}).exited(0));
  EXPECT_TRUE(weights() == weights("unbroken"));
  EXPECT_EQ(CheckpointStore("s3://bucket/runs/a b").list().size(), 2);
  ASSERT_TRUE(run({"export", "out", "exported"}).exited(0, {"s3://"}));
  EXPECT_TRUE(same_weights("exported", "unbroken/model", 0));
}

}  // namespace
}  // namespace trireme::test
