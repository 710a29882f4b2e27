// Real processes, over MPI and over TCP. tests/step/layouts_test.cpp goes through many more layouts, with ranks as
// threads.

#include <algorithm>
#include <cmath>

#include "cli/program.h"
#include "store/weight_files.h"

namespace trireme::test {
namespace {

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

class Ranks : public Program {
 protected:
  Words job(const std::string& command, const std::string& output) const {
    return golden_job(command, output) + Words{"model.source=" + model_.string(),
                                               "model.init=random",
                                               "data.shuffle=true",
                                               "train.duration=5ba",
                                               "train.clip_norm=0.1",
                                               "optimizer.eps=1e-5"};
  }

  void expect_same_training(const std::string& a, const std::string& b) const {
    ASSERT_EQ(events("step", a).size(), 5);
    ASSERT_EQ(events("step", b).size(), 5);
    for (size_t i = 0; i < 5; ++i) {
      for (const auto& [key, tolerance] :
           {std::pair{"loss", 1e-5}, {"grad_norm", 1e-4}, {"lr", 0}, {"tokens", 0}, {"targets", 0}}) {
        const double wanted = events("step", a)[i][key].number();
        EXPECT_NEAR(events("step", b)[i][key].number(), wanted, tolerance * wanted) << key;
      }
    }
    const WeightFiles first = WeightFiles::open(folder_ / a / "model");
    const WeightFiles second = WeightFiles::open(folder_ / b / "model");
    for (const StoredTensor& tensor : first.tensors()) {
      ASSERT_EQ(second.find(tensor.name)->shape, tensor.shape);
      std::vector<float> wanted(tensor.elements);
      std::vector<float> got(tensor.elements);
      first.read(tensor, 0, tensor.elements, wanted.data());
      second.read(*second.find(tensor.name), 0, tensor.elements, got.data());
      EXPECT_TRUE(std::ranges::equal(got, wanted, [](float x, float y) { return std::fabs(x - y) < 1e-5; }))
          << tensor.name;
    }
  }

  // Through the launcher itself; rank i gets `per_rank[i]` on top of `arguments`.
  Outcome launch(const Words& arguments, const std::vector<Words>& per_rank) const {
    Words command = launcher(1);
    for (size_t rank = 0; rank < per_rank.size(); ++rank) {
      command = command + (rank > 0 ? Words{":", "-n", "1", path()} : Words{}) + arguments + per_rank[rank];
    }
    return run_command(command);
  }

  fs::path model_ = write_config(R"("tie_word_embeddings": true)");
};

class RankLayouts : public Ranks, public ::testing::WithParamInterface<Words> {};

TEST_P(RankLayouts, TrainAsOneProcessDoesInThePlannedMemory) {
  ASSERT_TRUE(run(job("train", "one")).exited(0));
  const Outcome outcome = run(job("train", "many") + GetParam());
  ASSERT_TRUE(outcome.exited(0));
  EXPECT_EQ(count_of(outcome.err, "update 5/5"), 1);
  expect_same_training("one", "many");

  const std::vector<Json> planned = run(job("plan", "many") + GetParam() + Words{"--json"}).json()["ranks"].items();
  const std::vector<Json> real = status("many")["ranks"].items();
  ASSERT_EQ(planned.size(), real.size());
  for (size_t rank = 0; rank < real.size(); ++rank) {
    EXPECT_EQ(planned[rank]["arena_bytes"].integer(), real[rank]["arena_bytes"].integer());
    EXPECT_TRUE(mentions(read_file(folder_ / "many/logs" / ("rank-" + std::to_string(rank) + ".log")), {"update 5"}));
  }

  const Json exported =
      run(job("eval", "many") + GetParam() + Words{"model.source=many/model", "model.init=pretrained", "--json"})
          .json();
  EXPECT_NEAR(exported["loss"].number(), events("eval", "one").back()["loss"].number(), 4e-5);
  EXPECT_EQ(exported["targets"].integer(), events("eval", "one").back()["targets"].integer());
}

INSTANTIATE_TEST_SUITE_P(
    Mpi, RankLayouts,
    ::testing::Values(Words{"--ranks=16", "parallel.tensor=8", "parallel.pipeline=2"},
                      Words{"--ranks=3", "parallel.zero=3", "parallel.offload=all", "eval.every=0.0001min"},
                      Words{"--ranks=4", "parallel.zero=2", "parallel.shard_group=2", "parallel.offload=optimizer"}));

TEST_F(Ranks, ALaunchersRanksAreJoined) {
  ASSERT_TRUE(run(job("train", "one")).exited(0));
  ASSERT_TRUE(launch(job("train", "two"), {{}, {}}).exited(0, {"2 ranks on 1 host"}));
  expect_same_training("one", "two");
  EXPECT_TRUE(run({"eval", "two/job.yaml"}).exited(0)) << "the resolved job serves another number of ranks too";
}

TEST_F(Ranks, TheOneThatDiffersIsNamed) {
  const Words other_data = {"data.train=" + folder_.write("other.jsonl", R"({"input_ids": [1, 2]})").string()};
  EXPECT_TRUE(launch(job("train", "out"), {{"optimizer.lr=0.5"}, {}, {}})
                  .exited(2, {"rank 0 on", "optimizer.lr is 0.5, not 0.003"}));
  EXPECT_TRUE(launch(job("train", "out"), {{}, {}, other_data}).exited(2, {"rank 2 on", "the training data"}));
  EXPECT_TRUE(launch(job("train", "out"), {{}, {"data.train=absent"}}).exited(2, {"rank 1 on", "absent"}));
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(Ranks, AnErrorIsReportedOnceAndOwnsTheExitStatus) {
  const Outcome refused = run(job("train", "out") + Words{"--ranks=3", "parallel.tensor=3"});
  EXPECT_TRUE(refused.exited(2, {"parallel.tensor", "1, 2, 4 or 8"}));
  EXPECT_EQ(count_of(refused.err, "error:"), 1);

  const Outcome blown = run(job("train", "out") + Words{"--ranks=2", "optimizer.lr=1e30", "train.duration=20ba"});
  EXPECT_TRUE(blown.exited(4, {"not finite"}));
  EXPECT_EQ(count_of(blown.err, "error:"), 1);
  EXPECT_EQ(status()["exit_status"].integer(), 4);
}

TEST_F(Ranks, TheyMeetWithNoMpiUnderEveryLauncher) {
  ASSERT_TRUE(run(job("train", "one")).exited(0));
  const ScopedVariable module("TRIREME_MPI_MODULE", (folder_ / "absent.so").string());
  fs::create_directory(folder_ / "meeting");
  const ScopedVariable meeting("TRIREME_MEETING_FOLDER", (folder_ / "meeting").string());
  const auto expect_training = [&](const Outcome& outcome, const std::string& output) {
    ASSERT_TRUE(outcome.exited(0, {"2 ranks on 1 host over TCP"})) << output;
    expect_same_training("one", output);
    EXPECT_TRUE(fs::is_empty(folder_ / "meeting"));
  };
  const auto composer = [&](const std::string& rank) {
    return Words{"env", "WORLD_SIZE=2", "LOCAL_WORLD_SIZE=2", "MASTER_PORT=1", "RANK=" + rank, path()} +
           job("train", "composer") + Words{"parallel.pipeline=2"};
  };
  Process second(composer("1"), folder_.path());
  expect_training(run_command(composer("0")), "composer");
  EXPECT_TRUE(second.wait().exited(0));

  const ScopedVariable transport("TRIREME_TRANSPORT", "tcp");
  expect_training(run(job("train", "supervised") + Words{"--ranks=2", "parallel.zero=3"}), "supervised");
  expect_training(launch(job("train", "mpirun") + Words{"parallel.tensor=2"}, {{}, {}}), "mpirun");
}

TEST_F(Ranks, MpiThatIsAskedForMustWork) {
  const ScopedVariable module("TRIREME_MPI_MODULE", (folder_ / "absent.so").string());
  const ScopedVariable transport("TRIREME_TRANSPORT", "mpi");
  EXPECT_TRUE(run(job("train", "one") + Words{"--ranks=1"}).exited(0));
  EXPECT_TRUE(run(job("train", "two") + Words{"--ranks=2"}).exited(2, {"absent.so", "TRIREME_MPI_MODULE"}));

  const Words srun = {"env", "TRIREME_TRANSPORT=mpi", "SLURM_STEP_NUM_TASKS=4", "SLURM_PROCID=0", path()};
  EXPECT_TRUE(run_command(srun + job("train", "out")).exited(2, {"srun", "4 ranks", "--mpi=pmix"}));
}

}  // namespace
}  // namespace trireme::test
