#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "cli/program.h"
#include "job/schema.h"

namespace trireme::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Report : public Program {
 protected:
  // The steps of the events that hold this tag, in the order in which TensorBoard reads them.
  std::vector<int> steps_in_tensorboard(const std::string& tag) const {
    const std::set<fs::path> files(fs::directory_iterator(folder_ / "out/tensorboard"), {});
    std::vector<int> steps;
    for (const fs::path& file : files) {
      const std::string bytes = read_file(file);
      for (uint64_t at = 0, length = 0; at < bytes.size(); at += length + 16) {
        std::memcpy(&length, &bytes.at(at), sizeof length);
        if (bytes.substr(at + 12, length).find(tag) != std::string::npos) steps.push_back(bytes.at(at + 22));
      }
    }
    return steps;
  }
};

TEST_F(Report, ARunWritesItsPageAndEventsThatHoldEachStepOnceAfterAResume) {
  const Words job = golden_job("train") + Words{"eval.every=2ba", "checkpoint.every=3ba", "train.duration=5ba"};
  ASSERT_TRUE(run(job).exited(0));
  fs::remove_all(folder_ / "out/checkpoints/update-00000005");
  ASSERT_TRUE(run(job + Words{"train.duration=6ba"}).exited(0, {"after 3 updates"}));
  EXPECT_EQ(steps_in_tensorboard("train/loss"), (std::vector{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(steps_in_tensorboard("eval/loss"), (std::vector{2, 4, 6}));
  EXPECT_TRUE(mentions(read_file(folder_ / "out/report.html"),
                       {"6 of 6", "resumed on 1 rank", "Time per rank", "0, host", "duration: 6ba"}));
}

TEST_F(Report, RunsAreComparedAndTheirTextStaysText) {
  const std::string hostile = "<script>alert(1)</script>";
  fs::copy(golden("run_folder_v1"), folder_ / "old");
  folder_.write("<i>/job.yaml", "train:\n  seed: " + hostile + "\n");
  folder_.write("<i>/status.json", fmt::format(R"({{"exit_status":4,"cause":"{0}","fix":"{0}"}})", hostile));
  folder_.write("<i>/metrics.jsonl", fmt::format(R"({{"event":"eval","step":1,"loss":null,"set":"{}"}})", hostile) +
                                         "\nnot JSON\n" + R"({"event":"step","st)");
  ASSERT_EQ(run({"report", "old", "<i>", "--json"}).json()["report"].string(), "report.html");
  const std::string page = read_file(folder_ / "report.html");
  EXPECT_TRUE(
      mentions(page, {"Settings that differ", "train.seed", "&lt;script&gt;alert", "1 line could not be read"}));
  for (const char* markup : {"<script>alert", "<i>", "http:", "https:"}) EXPECT_THAT(page, Not(HasSubstr(markup)));
  EXPECT_TRUE(run({"report", "nowhere"}).exited(2, {"nowhere", "output"}));
}

TEST_F(Report, TheBestRunIsMarkedOnlyIfTheirFiguresMeasureTheSame) {
  ASSERT_TRUE(run(golden_job("train", "slow") + Words{"optimizer.lr=1e-5"}).exited(0));
  ASSERT_TRUE(run(golden_job("train", "fast")).exited(0));
  const Json json = run({"report", "slow", "fast", "--json"}).json();
  EXPECT_EQ(json["best"].string(), "fast");
  EXPECT_EQ(json["metric"].string(), "eval_loss");
  EXPECT_EQ(json["runs"].items()[0]["eval_loss"].number(), status("slow")["eval_loss"].number());
  EXPECT_EQ(json["runs"].items()[0]["settings"].keys(), Words{"optimizer.lr"});
  EXPECT_TRUE(mentions(run({"report", "slow", "fast"}).out, {"* fast", "optimizer.lr", "fast is the best"}));

  ASSERT_TRUE(run(golden_job("train", "other") + Words{"data.eval_rows=:3"}).exited(0));
  EXPECT_FALSE(run({"report", "slow", "other", "--json"}).json()["best"]);
}

TEST_F(Report, AProfileChangesNothingAndPutsCommunicationOnItsOwnTrack) {
  const Words layout = {"--ranks=2", "parallel.zero=3", "train.duration=3ba"};
  ASSERT_TRUE(run(golden_job("train", "plain") + layout).exited(0));
  ASSERT_TRUE(
      run(golden_job("train") + layout + Words{"--profile"}).exited(0, {"over 2 updates", "AttentionBackward"}));
  EXPECT_EQ(weights(), weights("plain"));

  const Json profile = json("out/profile/rank-1.json");
  double seconds = 0;
  for (const Json& op : profile["ops"].items()) seconds += op["seconds"].number();
  EXPECT_NEAR(seconds, profile["updates"]["seconds"].number(), 1e-9);
  std::set<int64_t> op_tracks;
  std::set<int64_t> transfer_tracks;
  for (const Json& event : json("out/profile/rank-1.trace.json")["traceEvents"].items()) {
    if (event["name"].string().starts_with("Matmul")) op_tracks.insert(event["tid"].integer());
    if (event["name"].string() == "all-gather among 2") transfer_tracks.insert(event["tid"].integer());
  }
  ASSERT_EQ(op_tracks.size(), 1U);
  EXPECT_FALSE(transfer_tracks.empty() || transfer_tracks.contains(*op_tracks.begin()));
}

TEST_F(Report, APlanDrawsBarsOnlyOnATerminal) {
  const Words plan = golden_job("plan") + Words{"--device=h100", "--device-memory=1GiB"};
  EXPECT_THAT(run(plan).out, Not(HasSubstr("W weights")));
  const ScopedVariable term("TERM", "xterm");
  const ScopedVariable plain("NO_COLOR", "1");
  const std::string command = fmt::format("'{}' '{}'", path(), fmt::join(plan, "' '"));
  // The libraries' allowance alone is more than this device has, so its bar crosses the line.
  EXPECT_TRUE(mentions(run_command({"script", "-qc", command, "/dev/null"}).out, {"+|+", "..| 0%", "W weights"}));
}

using Describe = Program;

TEST_F(Describe, TheSchemaAndTheManualHaveEveryKey) {
  const Json schema = run({"describe", "schema"}).json();
  const std::string manual = run({"describe", "man"}).out;
  for (const Key& key : job_keys()) {
    Json entry = schema;
    for (size_t at = 0, dot = 0; dot != std::string::npos; at = dot + 1)
      entry = entry["properties"][key.name.substr(at, (dot = key.name.find('.', at)) - at)];
    EXPECT_FALSE(key.expected.empty()) << key.name;
    EXPECT_THAT(entry["description"].string(), HasSubstr(key.expected));
    EXPECT_THAT(manual, HasSubstr(key.name));
  }
  EXPECT_TRUE(mentions(manual, {"trireme export SOURCE DESTINATION [OVERRIDES ...]", "\\-\\-ranks VALUE"}));
  EXPECT_TRUE(mentions(run({"--version"}).out, {"trireme 0.", "cpu", "cuda", "mpi"}));
}

TEST_F(Describe, BashCompletesCommandsOptionsKeysAndValues) {
  folder_.write("completion", run({"describe", "bash"}).out);
  const auto offered = [&](const Words& typed) {
    constexpr const char* kScript =
        R"(. ./completion; COMP_WORDS=(trireme "$@"); COMP_CWORD=$#; _trireme; echo -n "${COMPREPLY[*]}")";
    return run_command(Words{"/bin/bash", "-c", kScript, "bash"} + typed).out;
  };
  EXPECT_EQ(offered({"pl"}), "plan");
  EXPECT_EQ(offered({"train", "job.yaml", "--over"}), "--overwrite");
  EXPECT_EQ(offered({"train", "job.yaml", "parallel.off"}), "parallel.offload=");
  EXPECT_EQ(offered({"train", "job.yaml", "parallel.offload", "="}), "none optimizer all");
  EXPECT_EQ(offered({"train", "jo"}), "");
}

}  // namespace
}  // namespace trireme::test
