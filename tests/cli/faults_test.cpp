// Real processes that are signalled, killed and frozen. train/watchdog_test.cpp has the parts alone.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/machine.h"
#include "cli/long_run.h"

namespace trireme::test {
namespace {

using namespace std::chrono_literals;

std::string last_lines(const std::string& text) { return text.substr(std::min(text.rfind("error: "), text.size())); }

class Faults : public LongRun {
 protected:
  Process launch(bool supervised, const Words& arguments) const {
    return {supervised ? Words{path()} + arguments + Words{"--ranks=3"} : launcher(3) + arguments, folder_.path()};
  }
};

struct Blow {
  bool supervised;
  int rank;  // -1 for the command itself
  int signal;
  const char* transport = "mpi";
};

class Stop : public Faults, public ::testing::WithParamInterface<Blow> {};

// P36.
TEST_P(Stop, AllRanksSaveAtOneUpdateAndResumeExactly) {
  const auto [supervised, rank, signal, transport] = GetParam();
  const ScopedVariable variable("TRIREME_TRANSPORT", transport);
  Process running = launch(supervised, endless());
  ASSERT_TRUE(reaches(running, 2));
  rank < 0 ? running.signal(signal) : running.rank(rank)->signal(signal);
  EXPECT_TRUE(running.wait().exited(75, {"stopped by " + signal_name(signal), "the same command resumes"}));
  EXPECT_TRUE(running.family().empty());
  EXPECT_EQ(status()["exit_status"].integer(), 75);
  EXPECT_EQ(checkpoints(), std::vector{status()["last_update"].integer()});
  EXPECT_EQ(events("step").size(), status()["last_update"].integer());
  EXPECT_TRUE(resumes_exactly({"--ranks=3"}));
}

INSTANTIATE_TEST_SUITE_P(Signals, Stop,
                         ::testing::Values(Blow{true, 2, SIGTERM}, Blow{true, -1, SIGINT, "tcp"},
                                           Blow{false, 1, SIGUSR1}));

class Fault : public Faults, public ::testing::WithParamInterface<Blow> {};

TEST_P(Fault, EveryProcessGoesAndTheLastLinesNameTheRank) {
  const auto [supervised, rank, signal, transport] = GetParam();
  const ScopedVariable variable("TRIREME_TRANSPORT", transport);
  Process running = launch(supervised, endless() + Words{"train.stall_timeout=2", "checkpoint.every=null"});
  ASSERT_TRUE(reaches(running, 3));
  running.rank(rank)->signal(signal);
  const Outcome outcome = running.wait();
  EXPECT_TRUE(running.family().empty());
  EXPECT_TRUE(supervised ? outcome.status == 4 : outcome.status > 0) << outcome.status;

  const std::string culprit = "rank " + std::to_string(rank) + " on " + host_name();
  const char* fate = signal == SIGKILL ? " was killed (SIGKILL) "
                                       : (signal == SIGSTOP ? " froze (SIGSTOP) " : " crashed with SIGSEGV ");
  for (const std::string& text : {last_lines(outcome.err), status()["cause"].string()}) {
    EXPECT_TRUE(mentions(text, {culprit + fate, " update ", "waiting in a"})) << outcome.err;
    EXPECT_TRUE(signal != SIGKILL || mentions(text, {"it last used", "MiB of memory"}));
  }
  EXPECT_EQ(status()["exit_status"].integer(), 4);
  EXPECT_EQ(status()["rank"].integer(), rank);
  EXPECT_TRUE(status()["may_pass"].boolean());
  EXPECT_NEAR(status()["last_update"].number(), std::ssize(events("step")), 1);
}

INSTANTIATE_TEST_SUITE_P(Ranks, Fault,
                         ::testing::Values(Blow{true, 1, SIGKILL}, Blow{true, 0, SIGSTOP}, Blow{true, 2, SIGSEGV},
                                           Blow{false, 0, SIGKILL}, Blow{false, 0, SIGSTOP}, Blow{false, 2, SIGSTOP},
                                           Blow{true, 2, SIGKILL, "tcp"}));

// The frozen rank makes the stop take longer than a launcher would allow.
TEST_F(Faults, ASignalToEveryProcessOfTheJobStillLeavesTimeToSave) {
  Process running = launch(true, endless() + Words{"--overwrite"});
  ASSERT_TRUE(reaches(running, 2));
  const ProcessId laggard = *running.rank(1);
  laggard.signal(SIGSTOP);
  for (const ProcessId& process : running.family()) process.signal(SIGTERM);
  std::this_thread::sleep_for(2500ms);
  EXPECT_EQ(laggard.state(), ProcessId::State::kStopped) << "the launcher wakes its ranks to kill them";
  laggard.signal(SIGCONT);
  EXPECT_TRUE(running.wait().exited(75, {"stopping as soon as", "the same command resumes"}));
  fs::remove(folder_ / "out/status.json");
  const ScopedVariable requeued("SLURM_RESTART_COUNT", "1");
  EXPECT_TRUE(run(job(std::ssize(events("step")) + 1) + Words{"--overwrite"})
                  .exited(0, {"--overwrite=always", "resuming from"}));
}

TEST_F(Faults, RanksDoNotOutliveTheirSupervisor) {
  Process running = launch(true, endless());
  ASSERT_TRUE(reaches(running, 2));
  running.signal(SIGKILL);
  running.wait();
  for (int i = 0; i < 10'000 && !running.family().empty(); ++i) std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(running.family().empty());
  EXPECT_TRUE(mentions(status()["cause"].string(), {"lost its supervisor"}));
}

TEST_F(Faults, AJobThatIsSuspendedWholeGoesOn) {
  Process running = launch(true, endless() + Words{"train.stall_timeout=2"});
  ASSERT_TRUE(reaches(running, 2));
  const std::vector<ProcessId> family = running.family();
  for (const ProcessId& process : family) process.signal(SIGSTOP);
  std::this_thread::sleep_for(2500ms);
  for (const ProcessId& process : family) process.signal(SIGCONT);
  ASSERT_TRUE(reaches(running, std::ssize(events("step")) + 20));
  running.signal(SIGUSR1);
  EXPECT_TRUE(running.wait().exited(75));
}

TEST_F(Faults, ARankThatStaysSlowIsNamedWhileTheJobRuns) {
  Process running = start(endless() + Words{"--ranks=2"});
  ASSERT_TRUE(reaches(running, 2));
  const ProcessId laggard = *running.rank(1);
  EXPECT_TRUE(running.await([&] {
    laggard.signal(SIGSTOP);
    std::this_thread::sleep_for(80ms);
    laggard.signal(SIGCONT);
    std::this_thread::sleep_for(20ms);
    return running.err().find(" is slow") != std::string::npos;
  }));
  running.signal(SIGTERM);
  EXPECT_TRUE(running.wait().exited(75, {"rank 1 on " + host_name() + " is slow"}));
}

TEST_F(Faults, AStuckMainThreadIsAStallButASlowReadIsNot) {
  const fs::path pipe = folder_ / "tiny/generation_config.json";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  const Words command = job(2) + Words{"train.stall_timeout=2", "checkpoint.every=null"};
  EXPECT_TRUE(run(command).exited(4, {"rank 0 on", "stalled while reading its inputs"}));
  EXPECT_EQ(status()["exit_status"].integer(), 4);

  Process interrupted = start(job(2));
  int descriptor = -1;
  const auto is_reading = [&] { return (descriptor = ::open(pipe.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0; };
  ASSERT_TRUE(interrupted.await(is_reading));
  interrupted.signal(SIGTERM);
  EXPECT_TRUE(interrupted.wait().exited(75, {"nothing to save"}));
  ::close(descriptor);

  Process slow = start(command);
  ASSERT_TRUE(slow.await(is_reading));
  fs::rename(folder_.write("plain.json", "{}"), pipe);
  for (const char byte : std::string("{                  }")) {
    std::this_thread::sleep_for(150ms);
    ASSERT_TRUE(slow.is_running()) << slow.err();
    ASSERT_EQ(::write(descriptor, &byte, 1), 1);
  }
  ::close(descriptor);
  EXPECT_TRUE(slow.wait().exited(0));
}

TEST_F(Faults, ARestartResumesAfterAFaultThatMayPass) {
  Process running = launch(true, endless() + Words{"--restarts=1", "--overwrite", "checkpoint.every=2ba"});
  ASSERT_TRUE(reaches(running, 3));
  running.rank(1)->signal(SIGKILL);
  ASSERT_TRUE(running.await([&] { return running.err().find("restart 1") != std::string::npos; }));
  EXPECT_TRUE(run(endless()).exited(2, {"still going"}));
  ASSERT_TRUE(running.await([&] { return running.err().find("resuming from") != std::string::npos; }));
  running.rank(2)->signal(SIGKILL);
  EXPECT_TRUE(running.wait().exited(4, {"rank 1 on", "restart 1 of 1", "rank 2 on"}));
  EXPECT_TRUE(resumes_exactly({"--ranks=3"}));
}

TEST_F(Faults, NothingThatWouldHappenAgainIsRestarted) {
  const auto ends_at_once = [&](const Words& changes, int wanted) {
    const Outcome outcome = run(job(20) + Words{"--restarts=3"} + changes);
    EXPECT_EQ(outcome.err.find("restart 1"), std::string::npos);
    return outcome.exited(wanted);
  };
  EXPECT_TRUE(ends_at_once({"data.train=absent"}, 2));
  EXPECT_TRUE(ends_at_once({"train.bach=1", "--ranks=2"}, 2));
  // P8.
  EXPECT_TRUE(ends_at_once({"optimizer.lr=1e30", "--ranks=2"}, 4));
  EXPECT_EQ(status()["cause_id"].string(), "non-finite-loss");
  EXPECT_EQ(status()["skipped_not_finite"].integer(), 5);
  EXPECT_TRUE(mentions(status()["cause"].string(), {"5 updates in a row", "had samples "}));
  EXPECT_TRUE(run_command(launcher(2) + job(2) + Words{"--restarts=1"}).exited(2, {"--restarts", "may_pass"}));
}

TEST_F(Faults, UnderSlurmItSavesAheadOfTheTimeLimit) {
  const Words soon = {"env", "SLURM_JOB_END_TIME=" + std::to_string(std::time(nullptr) + 5), path()};
  EXPECT_TRUE(run_command(soon + endless()).exited(75, {"stopped ahead of Slurm's time limit after 1 update"}));

  fs::permissions(folder_.write("bin/squeue", "#!/bin/sh\necho '6 1-00:00:00'; echo '7 0:03'"), fs::perms::owner_all);
  const Words older = {"env", "SLURM_JOB_ID=7",
                       "PATH=" + (folder_ / "bin").string() + ":" + *environment_variable("PATH"), path()};
  EXPECT_TRUE(run_command(older + endless()).exited(75, {"time limit after 2 updates"}));
  EXPECT_EQ(status()["cause_id"].string(), "slurm-time-limit");
  EXPECT_TRUE(resumes_exactly({}));
}

}  // namespace
}  // namespace trireme::test
