#include "diagnose/explain.h"

#include <fmt/format.h>

#include <csignal>
#include <random>
#include <set>
#include <sstream>

#include "cli/long_run.h"
#include "diagnose/explain/causes.h"
#include "diagnose/explain/signatures.h"

namespace trireme::test {
namespace {

constexpr const char* kOutOfMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n";

std::string timeout_on(int rank) {
  return fmt::format(
      "[E602 11:17:52.5 ProcessGroupNCCL.cpp:616] [Rank {}] Watchdog caught collective operation timeout: "
      "WorkNCCL(SeqNum=808, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000)\n",
      rank);
}

struct Case {
  std::string label;  // "?host-oom-kill 5"
  std::string title;
  std::string log;
};

std::vector<Case> cases_in(const char* file) {
  std::vector<Case> cases;
  std::istringstream stream(read_file(golden("logs") / file));
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with("=== ")) {
      cases.push_back({line.substr(4, line.find(':') - 4), line});
    } else if (!cases.empty()) {
      cases.back().log += line + "\n";
    }
  }
  return cases;
}

std::string label_of(const Explanation& explanation) {
  return fmt::format("{}{} {}", explanation.is_probable ? "?" : "", explanation.cause,
                     explanation.rank() ? std::to_string(*explanation.rank()) : "-");
}

template <class Change>
std::string with_each_line(const std::string& log, Change change) {
  std::string changed;
  std::istringstream stream(log);
  for (std::string line; std::getline(stream, line);) changed += change(line);
  return changed;
}

class Explain : public LongRun {
 protected:
  Explanation of_log(std::string_view log) const { return explain(Words{folder_.write("job.log", log).string()}); }
  Explanation of_paths(Words paths) const {
    for (std::string& path : paths) path = (folder_ / path).string();
    return explain(paths);
  }
  void write_status(const std::string& fields) const {
    folder_.write("run/status.json", R"({"format":"trireme-run","format_version":1,"last_update":41,)" + fields + "}");
  }
};

TEST_F(Explain, NamesTheCauseAndRankOfEachCase) {
  for (const char* file : {"causes.txt", "traps.txt", "trireme.txt"}) {
    for (const Case& one : cases_in(file)) {
      const Explanation explanation = of_log(one.log);
      EXPECT_EQ(label_of(explanation), one.label) << one.title;
      EXPECT_EQ(explanation.evidence.empty(), explanation.cause == "none") << one.title;
      for (const LogLine& line : explanation.evidence) EXPECT_TRUE(mentions(one.log, {line.text})) << one.title;
    }
  }
}

TEST(Causes, EachHasACaseAndARowInTheManual) {
  std::set<std::string> tried = {"none", "unknown-or-new"};
  for (const Case& one : cases_in("causes.txt")) {
    const std::string id = one.label.substr(0, one.label.find(' '));
    tried.insert(id.starts_with('?') ? id.substr(1) : id);
  }
  const std::string manual = read_file(golden("../../docs/diagnosing.md"));
  for (const diagnose::Cause& cause : diagnose::all_causes()) {
    EXPECT_TRUE(tried.contains(std::string(cause.id))) << cause.id;
    EXPECT_NE(manual.find(fmt::format("| `{}` |", cause.id)), std::string::npos) << cause.id;
  }
  for (const auto table :
       {diagnose::cause_signatures(), diagnose::own_signatures(), diagnose::aftermath_signatures()}) {
    for (const diagnose::Signature& signature : table) {
      if (!diagnose::is_failure(signature.role)) continue;
      EXPECT_EQ(diagnose::cause_named(signature.cause).id, signature.cause);
    }
  }
}

TEST_F(Explain, ColoursAndLineEndingsChangeNothing) {
  for (const Case& one : cases_in("traps.txt")) {
    const std::string log = with_each_line(one.log, [](std::string line) {
      return "\x1b[1;31m" + line.insert(line.find(' ') == std::string::npos ? 0 : line.rfind(' '), "\x1b[0m") +
             "\x1b[K\r\n";
    });
    EXPECT_EQ(label_of(of_log(log)), one.label) << one.title;
  }
}

TEST_F(Explain, NoPreambleOrEpilogueHidesTheTracebackThatEndedARun) {
  const Words preambles = {"", "step 1 | loss 2.5\nstep 2 | loss 2.25\n",
                           "UserWarning: CUDA initialization: Error 802: system not yet initialized\n",
                           "WARNING: CUDA out of memory, retrying\n", " 50%|#####  | 1/2 [00:01<00:01,  1.00s/it]"};
  const Words epilogues = {"", "Done\n", "Aborted (core dumped)\n",
                           "wandb: train/global_step 9\nwandb: train/epoch 3\nwandb: train/loss 1.5\n"};
  for (const std::string& preamble : preambles) {
    for (const std::string& epilogue : epilogues) {
      const std::string log =
          preamble + "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 'text'\n" + epilogue;
      const Explanation explanation = of_log(log);
      ASSERT_EQ(explanation.cause, "unknown-or-new") << log;
      EXPECT_EQ(explanation.evidence.at(0).text, "KeyError: 'text'") << log;
    }
  }
}

TEST_F(Explain, AgreesWithTheLabelsOfTheSampleLogs) {
  const auto samples = environment_variable("TRIREME_SAMPLES");
  if (!samples) GTEST_SKIP() << "TRIREME_SAMPLES is not set";
  const fs::path folder = fs::path(*samples) / "logs";
  std::istringstream table(read_file(folder / "expected.tsv"));
  int count = 0;
  for (std::string file, cause, rank, source; table >> file >> cause >> rank >> source; ++count) {
    if (count == 0) continue;
    Explanation explanation = of_log(read_file(folder / file));
    explanation.is_probable = false;
    EXPECT_EQ(label_of(explanation), cause + " " + rank) << file;
  }
  EXPECT_GT(count, 1);
}

TEST_F(Explain, ReadsAFolderWithALogForEachRank) {
  for (const int rank : {0, 1, 3}) folder_.write(fmt::format("logs/train_rank{}.log", rank), timeout_on(rank));
  folder_.write("logs/train_rank2.log", "step 9 | loss 2.0\nSaving the optimizer's state\n");
  folder_.write("logs/train.jsonl", kOutOfMemory);
  folder_.write("logs/weights", std::string(1, '\0') + kOutOfMemory);
  EXPECT_EQ(label_of(of_paths({"logs"})), "?slow-rank-timeout 2");

  folder_.write("logs/train_rank2.log", "step 9 | loss 2.0\nKeyError: 'text'\n");
  const Explanation explanation = of_paths({"logs", "logs/train_rank0.log"});
  EXPECT_EQ(label_of(explanation), "unknown-or-new 2");
  EXPECT_EQ(explanation.evidence.at(0).file, (folder_ / "logs/train_rank2.log").string());
  EXPECT_EQ(explanation.evidence.at(0).number, 2);
}

TEST_F(Explain, ReadsOnlyTorchrunsLastAttempt) {
  folder_.write("logs/id/attempt_0/0/stderr.log", "KeyError: 'text'\n");
  folder_.write("logs/id/attempt_1/3/stderr.log", kOutOfMemory);
  EXPECT_EQ(label_of(of_paths({"logs"})), "device-oom 3");
}

TEST_F(Explain, TakesNothingFromAFilesName) {
  folder_.write("disk-full-on-rank3.log", kOutOfMemory);
  EXPECT_EQ(label_of(of_paths({"disk-full-on-rank3.log"})), "device-oom -");
}

TEST_F(Explain, OrdersFilesByTheirTimeStamps) {
  folder_.write("a.log", "2025-03-02 00:00:09 [rank0] OSError: [Errno 28] No space left on device\n");
  folder_.write("b.log", "2025-03-01 23:59:58 [rank9] RuntimeError: CUDA error: uncorrectable ECC error encountered\n");
  EXPECT_EQ(label_of(of_paths({"a.log", "b.log"})), "device-ecc-error 9");

  folder_.write("c.log", "2025-03-02 00:20:00 step 500 | loss 1.5\n");
  const Explanation outlived = of_paths({"a.log", "b.log", "c.log"});
  EXPECT_EQ(outlived.cause, "none");
  EXPECT_EQ(outlived.survived.size(), 2);
}

TEST_F(Explain, FindsTheCauseBehindAFlood) {
  std::string log;
  for (int step = 1; step <= 3000; ++step) log += fmt::format("{}step {} | loss 2.0\n", kOutOfMemory, step);
  for (int i = 0; i < 6000; ++i) log += timeout_on(i % 2000 + 1);
  log += "[rank0]: OSError: [Errno 122] Disk quota exceeded\n";
  const Explanation explanation = of_log(log);
  EXPECT_EQ(label_of(explanation), "disk-full 0");
  EXPECT_EQ(explanation.evidence.at(0).number, 12'001);
}

TEST_F(Explain, FindsAMessageAnywhereInAnEndlessLineOrInJunk) {
  for (const size_t offset : {16'380, 262'140, 300'000}) {
    const Explanation explanation = of_log(std::string(offset, '#') + "CUDA out of memory" + std::string(99'000, '#'));
    EXPECT_EQ(explanation.cause, "device-oom") << offset;
    for (const LogLine& line : explanation.evidence) EXPECT_LE(line.text.size(), 1000);
  }
  std::mt19937 random(17);
  std::string junk(400'000, '\0');
  for (char& byte : junk) byte = static_cast<char>(random());
  EXPECT_EQ(of_log(junk).cause, "none");
  EXPECT_EQ(of_log(junk + "\n" + kOutOfMemory + junk).cause, "device-oom");
  EXPECT_EQ(of_log("").cause, "none");
}

TEST_F(Explain, TakesARunsOwnVerdict) {
  write_status(R"("exit_status":4,"cause_id":"rank-frozen","cause":"rank 1 on a froze","fix":"look at a","rank":1)");
  folder_.write("run/logs/rank-1.log", "update 40: loss 2.1\nupdate 41: loss 2.0\n");
  const Explanation explanation = of_paths({"run"});
  EXPECT_EQ(label_of(explanation), "slow-rank-timeout 1");
  EXPECT_EQ(explanation.summary, "rank 1 on a froze");
  EXPECT_EQ(explanation.fix, "look at a");
  EXPECT_EQ(explanation.evidence.back().text, "update 41: loss 2.0");

  write_status(R"("exit_status":4,"cause":"metrics.jsonl: cannot write: No space left on device","rank":0)");
  EXPECT_EQ(label_of(of_paths({"run/status.json"})), "disk-full 0");
  write_status(R"("exit_status":4,"cause_id":"from-a-later-version","cause":"something else")");
  EXPECT_EQ(label_of(of_paths({"run"})), "unknown-or-new -");
  write_status(
      R"("exit_status":4,"cause_id":"host-oom-kill","cause":"killed; its cgroup counts 0 OOM kills","rank":2)");
  EXPECT_EQ(label_of(of_paths({"run"})), "unknown-or-new 2");
  write_status(
      R"("exit_status":4,"cause_id":"rank-killed","cause":"was killed (SIGKILL); its cgroup counts 0 OOM kills","rank":2)");
  EXPECT_EQ(label_of(of_paths({"run"})), "unknown-or-new 2");
  write_status(R"("exit_status":75,"cause_id":"stopped-by-signal","cause":"stopped by SIGTERM")");
  EXPECT_EQ(label_of(of_paths({"run"})), "launcher-teardown -");
}

TEST_F(Explain, LooksForTheReasonInARunsGpuOrNcclError) {
  const auto cause_of = [&](const char* id, const char* sentence) {
    write_status(fmt::format(R"("exit_status":4,"cause_id":"{}","cause":"{}")", id, sentence));
    return of_paths({"run"}).cause;
  };
  EXPECT_EQ(cause_of("peer-lost", "NCCL: a transfer failed: unhandled system error"), "peer-lost");
  EXPECT_EQ(cause_of("peer-lost",
                     "NCCL: ncclCommInitRank failed: unhandled system error; NCCL last said: Error while creating "
                     "shared memory segment /dev/shm/nccl-a"),
            "shm-too-small");
  EXPECT_EQ(cause_of("", "GPU 0: cuBLASLt failed while starting: CUBLAS_STATUS_ALLOC_FAILED"), "device-oom");
  EXPECT_EQ(cause_of("", "the host ran out of memory"), "device-oom");
}

TEST_F(Explain, AsksTheLauncherWhatARunCouldNotKnow) {
  folder_.write("slurm-5.out", "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0\n");
  write_status(R"("exit_status":null,"cause":null,"rank":null)");
  const Explanation alone = of_paths({"run"});
  EXPECT_EQ(label_of(alone), "unknown-or-new -");
  EXPECT_TRUE(mentions(alone.summary, {"no verdict", "still going"}));
  EXPECT_EQ(of_paths({"run", "slurm-5.out"}).cause, "slurm-oom-kill");

  write_status(
      R"json("exit_status":4,"cause_id":"host-oom-kill","cause":"rank 3 on a was killed (SIGKILL)","rank":3)json");
  EXPECT_EQ(label_of(of_paths({"run"})), "?host-oom-kill 3");
  EXPECT_EQ(label_of(of_paths({"run", "slurm-5.out"})), "slurm-oom-kill 3");
}

TEST_F(Explain, UnderstandsWhatARealRunLeaves) {
  const Outcome good = run(golden_job("train") + Words{"train.duration=2ba"});
  ASSERT_TRUE(good.exited(0));
  EXPECT_TRUE(mentions(of_paths({"out"}).summary, {"finished", "2 updates"}));
  EXPECT_TRUE(mentions(of_log(good.err).summary, {"no failure", "; the run finished"}));

  EXPECT_EQ(of_log(run(golden_job("plan") + Words{"--host-memory", "1MiB"}).err).cause, "device-oom");
  const Explanation split = of_log(run(golden_job("plan") + Words{"parallel.tensor=7"}).err);
  EXPECT_EQ(split.cause, "invalid-parallel-config");
  EXPECT_TRUE(mentions(split.fix, {"set parallel.tensor to"}));
  const Outcome bad = run(golden_job("train") + Words{"train.bacth=2"});
  const Explanation explanation = of_log(bad.err);
  EXPECT_EQ(explanation.cause, "unknown-or-new");
  EXPECT_TRUE(mentions(bad.err, {"error: " + explanation.summary + "\n", "fix: " + explanation.fix + "\n"}));
}

TEST_F(Explain, SaysTheSameOfAFaultFromTheFolderAndFromStderr) {
  for (const auto& [signal, label] : {std::pair{SIGSEGV, "unknown-or-new 1"}, {SIGSTOP, "slow-rank-timeout 1"}}) {
    const std::string output = "out" + std::to_string(signal);
    Process running = start(endless(output) +
                            Words{"--ranks=2", signal == SIGSTOP ? "train.stall_timeout=2" : "train.stall_timeout=60"});
    ASSERT_TRUE(running.await([&] { return running.err().find("update 1/") != std::string::npos; }));
    running.rank(1)->signal(signal);
    const Outcome outcome = running.wait();
    EXPECT_EQ(label_of(of_paths({output})), label) << outcome.err;
    EXPECT_EQ(label_of(of_log(outcome.err)), label) << outcome.err;
  }
}

TEST_F(Explain, PrintsJsonForALogOnStdin) {
  folder_.write("job.log", std::string("starting\n[rank5]: ") + kOutOfMemory);
  const Outcome outcome = run_command({"sh", "-c", R"(cat job.log | "$0" explain --json -)", path()});
  ASSERT_TRUE(outcome.exited(0));
  const Json json = outcome.json();
  EXPECT_EQ(json["cause"].string(), "device-oom");
  EXPECT_EQ(json["rank"].integer(), 5);
  EXPECT_TRUE(mentions(json["evidence"].items().at(0).string(), {"[rank5]: torch.OutOfMemoryError"}));
  EXPECT_EQ(json["places"].items().at(0)["line"].integer(), 2);
  EXPECT_TRUE(mentions(json["fix"].string(), {"microbatch"}));
}

TEST_F(Explain, LetsNoLogSteerTheTerminal) {
  folder_.write("job.log", "KeyError: \x1b]0;title\a\x1b[2J\xc2\x9b\x9b\x7f\b'text'\n");
  const Outcome outcome = run({"explain", "job.log"});
  EXPECT_TRUE(mentions(outcome.out, {"unknown-or-new", "job.log:1: KeyError: \\u009b\xef\xbf\xbd\\x7f'text'\n"}));
  EXPECT_EQ(run({"explain", "--json", "job.log"}).json()["cause"].string(), "unknown-or-new");
}

TEST_F(Explain, RefusesWhatItCannotRead) {
  folder_.write("empty/config.json", "{}");
  folder_.write("job.log.gz", "\x1f\x8b\x08 and so on");
  EXPECT_TRUE(run({"explain", "absent.log"}).exited(2, {"absent.log", "No such file"}));
  EXPECT_TRUE(run({"explain", "empty"}).exited(2, {"empty", "no logs"}));
  EXPECT_TRUE(run({"explain", "job.log.gz"}).exited(2, {"job.log.gz", "zcat"}));
}

}  // namespace
}  // namespace trireme::test
