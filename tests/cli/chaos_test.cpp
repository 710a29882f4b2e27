// Kills, freezes and signals random ranks at random moments. scripts/chaos runs it at length.

#include <array>
#include <csignal>
#include <iostream>
#include <map>
#include <thread>

#include "base/random.h"
#include "cli/long_run.h"

namespace trireme::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

enum class Work { kDense, kExperts, kDpo };

struct Layout {
  int ranks;
  Words settings;
  Work work = Work::kDense;
};

const std::vector<Layout> kLayouts = {
    {1, {"train.precision=bf16", "train.master_dtype=bf16", "optimizer.state_dtype=bf16"}},
    {2, {"parallel.zero=0"}},
    {3, {"parallel.zero=3", "parallel.offload=all"}},
    {2, {"parallel.tensor=2", "train.precision=bf16"}},
    {3, {"parallel.pipeline=3"}},
    {4, {"parallel.tensor=2", "parallel.zero=2"}},
    {4, {"parallel.pipeline=2", "parallel.zero=1"}},
    {4, {"parallel.expert=2", "parallel.zero=3"}, Work::kExperts},
    {2, {"parallel.pipeline=2", "train.precision=bf16"}, Work::kExperts},
    {2, {"parallel.zero=3"}, Work::kDpo},
    {1, {"model.lora={rank: 2}", "export.lora=merged"}, Work::kDpo},
};

int64_t setting(const char* variable, int64_t fallback) {
  return std::stoll(environment_variable(variable).value_or(std::to_string(fallback)));
}

class Chaos : public LongRun {
 protected:
  static constexpr int64_t kUpdates = 24;

  int64_t below(int64_t bound) { return static_cast<int64_t>(random_.below(draws_++, bound)); }

  Words job_of(Work work, const std::string& output) const {
    if (work == Work::kDense) return job(kUpdates, output);
    if (work == Work::kExperts)
      return job(kUpdates, output) + Words{"model.source=" + golden("models/qwen3_moe").string()};
    return {"train",
            golden("objectives/dpo_sigmoid/job.json").string(),
            "output=" + output,
            "data.shuffle=true",
            "optimizer.lr=1e-3",
            "optimizer.eps=1e-5",
            "train.duration=" + std::to_string(kUpdates) + "ba"};
  }

  Words command(size_t layout, const std::string& output, bool supervised) {
    const auto& [ranks, settings, work] = kLayouts[layout];
    return (supervised || ranks == 1 ? Words{path()} : launcher(ranks)) + job_of(work, output) + settings +
           Words{"schedule.name=cosine",
                 "eval.every=5ba",
                 "train.stall_timeout=3",
                 "--ranks=" + std::to_string(ranks),
                 "checkpoint.every=" + std::to_string(1 + below(3)) + "ba",
                 below(2) == 0 ? "checkpoint.background=true" : "checkpoint.background=false"};
  }

  bool is_saving() const {
    std::error_code error;
    for (fs::directory_iterator each(folder_ / "out/checkpoints", error); !error && each != fs::directory_iterator();
         each.increment(error)) {
      if (each->path().filename().string().starts_with("update-") && !fs::exists(each->path() / "manifest.json", error))
        return true;
    }
    return false;
  }

  // Returns the moment's name, or nothing if the run has ended before it.
  const char* await_a_moment(Process& running) {
    const auto says = [&](const char* words) {
      return running.await([&] { return running.err().find(words) != std::string::npos; });
    };
    const auto pause = [&](int64_t most) { std::this_thread::sleep_for(below(most) * 1ms); };
    switch (below(8)) {
      case 0: pause(400); return "start-up";
      case 1: return says("evaluation after 24") ? "the end" : nullptr;
      case 2:
      case 3:
      case 4:
        return says("training for") && (pause(60), running.await([&] { return is_saving(); })) ? "a save" : nullptr;
      default: return says("training for") && (pause(120), true) ? "training" : nullptr;
    }
  }

  // Returns what was done, or nothing if there was nobody to do it to.
  std::string strike(Process& running, int ranks, bool supervised) {
    // Nobody watches a lone process, so it is not frozen.
    const int signal =
        std::array{SIGTERM, SIGINT, SIGUSR1, SIGKILL, SIGKILL, SIGSTOP, SIGSTOP}[below(ranks == 1 ? 5 : 7)];
    const char* moment = await_a_moment(running);
    if (moment == nullptr || !running.is_running()) return "";
    if (ranks == 1 || (supervised && signal != SIGSTOP && below(5) == 0)) {
      running.signal(signal);
    } else {
      std::optional<ProcessId> victim;
      const auto rank = static_cast<int>(below(ranks));
      if (!running.await([&] { return (victim = running.rank(rank)).has_value(); })) return "";
      victim->signal(signal);
    }
    return signal_name(signal) + " in " + moment;
  }

  RandomStream random_{static_cast<uint64_t>(setting("TRIREME_CHAOS_SEED", 1)), "chaos"};
  uint64_t draws_ = 0;
};

TEST_F(Chaos, NoRunEndsWithOtherWeightsHangsOrLeavesAProcess) {
  const int64_t wanted = setting("TRIREME_CHAOS_FAULTS", 6);
  std::map<std::string, int> tally;
  int64_t faults = 0;
  int runs = 0;
  for (auto layout = static_cast<size_t>(below(std::ssize(kLayouts))); faults < wanted;
       layout = (layout + 1) % kLayouts.size(), ++runs) {
    const std::string unbroken = "unbroken-" + std::to_string(layout);
    if (!fs::exists(folder_ / unbroken)) {
      ASSERT_TRUE(run_command(command(layout, unbroken, true)).exited(0));
    }
    fs::remove_all(folder_ / "out");
    std::string story = "layout " + std::to_string(layout);
    for (int strikes = 0, status = -1; status != 0; ++strikes) {
      const bool supervised = below(3) > 0;
      Process running(command(layout, "out", supervised), folder_.path());
      const std::string blow =
          strikes < 4 && faults < wanted ? strike(running, kLayouts[layout].ranks, supervised) : "";
      const Outcome outcome = running.wait();
      story += "\n== " + blow + (supervised ? "" : ", under the launcher") + ": exit " +
               std::to_string(outcome.status) + "\n" + outcome.err;
      status = outcome.status;
      // A launcher, or a command that was itself hit, gives a status of its own.
      ASSERT_TRUE(status == 0 || (!blow.empty() && (status == 4 || status == 75 || status > (supervised ? 128 : 0))))
          << story;
      for (const auto start = Clock::now(); status > 128 && !running.family().empty() && Clock::now() < start + 100s;)
        std::this_thread::sleep_for(10ms);
      ASSERT_TRUE(running.family().empty()) << story;
      faults += blow.empty() ? 0 : 1;
      if (!blow.empty()) ++tally[blow];
    }
    ASSERT_TRUE(same_bits("out", unbroken)) << story;
  }
  for (const auto& [blow, count] : tally) std::cout << count << " x " << blow << "\n";
  std::cout << faults << " faults in " << runs << " runs, all of which ended with the bits of an unbroken one\n";
}

}  // namespace
}  // namespace trireme::test
