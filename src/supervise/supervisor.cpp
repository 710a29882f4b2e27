#include "supervise/supervisor.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <random>
#include <set>
#include <thread>

#include "base/log.h"
#include "base/wording.h"
#include "comm/joining.h"
#include "supervise/children.h"
#include "supervise/lease.h"
#include "supervise/signals.h"
#include "supervise/verdict.h"
#include "supervise/watchdog_server.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;

// One launch of the ranks.
class Attempt {
 public:
  // `launcher` is its command, or empty if the ranks are started directly.
  Attempt(const Supervision& supervision, const std::vector<std::string>& launcher)
      : supervision_(supervision),
        launcher_(launcher),
        server_(supervision.ranks, control::Server::Reach::kThisHost, std::nullopt) {}

  Ending run(const Watchdog::Show& show) {
    std::optional<Ending> verdict;
    {
      Children children;
      start(children);
      while (!verdict && !server_.detector().conclusion()) {
        verdict = server_.poll();
        if (const std::optional<Ending> words = server_.take_acknowledgement()) show(*words);
        if (!verdict) verdict = pass_signal_on();
        if (!verdict) verdict = notice_exit(children);
      }
      // Ranks that leave by themselves first take their transfers off the GPUs.
      const bool dismisses = verdict && launcher_.empty();
      if (dismisses) server_.dismiss(*verdict);
      if (!children.wait_at_most(dismisses ? 1.5 : (verdict ? 0 : 10))) end(children);
    }
    if (!verdict) return *server_.detector().conclusion();
    server_.record(*verdict);
    show(*verdict);
    return *verdict;
  }

  bool has_taken_the_folder() const { return server_.has_folder(); }

 private:
  void start(Children& children) {
    std::vector<std::string> command = launcher_;
    command.push_back(this_program().string());
    command.insert(command.end(), supervision_.arguments.begin(), supervision_.arguments.end());
    ::setenv(kSupervisorVariable, server_.listener().endpoint().text().c_str(), 1);
    if (!launcher_.empty()) return children.start(command, /*is_launcher=*/true);

    ::setenv(kLaunchVariable, fmt::format("{:08x}-{}", std::random_device()(), ::getpid()).c_str(), 1);
    ::setenv(kRanksVariable, std::to_string(supervision_.ranks).c_str(), 1);
    for (int rank = 0; rank < supervision_.ranks; ++rank) {
      ::setenv(kRankVariable, std::to_string(rank).c_str(), 1);
      children.start(command, /*is_launcher=*/false);
    }
  }

  // Asked first, a launcher removes its files, and does not blame the ranks that are killed here.
  void end(Children& children) const {
    const std::vector<RankState>& rank_states = server_.detector().rank_states();
    // One that has lost a rank is ending already, and may crash if it is asked again.
    if (launcher_.empty() || std::ranges::none_of(rank_states, &RankState::lost))
      children.signal(launcher_.empty() ? SIGKILL : SIGHUP);
    children.wait_at_most(0.05);
    for (const RankState& state : rank_states) {
      if (state.hello) state.hello->process.signal(SIGKILL);
    }
    children.wait_at_most(4);
  }

  std::optional<Ending> pass_signal_on() {
    const int signal = signals::request_to_stop();
    if (signal == 0) return std::nullopt;
    if (!supervision_.stops_in_order)
      return Ending{ExitStatus::kFault, cause::kSignal, "stopped by " + signal_name(signal), "run it again"};
    if (signals::is_insisted_on()) return interrupted_twice();
    for (const RankState& state : server_.detector().rank_states()) {
      // SIGHUP would be lost on ranks that ignore it, and a second SIGINT would mean more than the first.
      if (state.hello && signalled_.insert(state.hello->rank).second && state.beat.signal == 0)
        state.hello->process.signal(signal == SIGHUP ? SIGTERM : signal);
    }
    return std::nullopt;
  }

  // The ranks' own last words, which may still be on their way, explain more than the launcher's status.
  std::optional<Ending> notice_exit(Children& children) {
    const double seconds = clock_.lap();
    const std::optional<Children::Exit> exit = children.first_exit();
    if (!exit || server_.detector().conclusion()) return std::nullopt;
    if (!blames_the_launcher_) blames_the_launcher_ = !launcher_.empty() && !server_.detector().finding();
    if ((gone_for_ += seconds) < 0.2 || (server_.detector().finding() && !*blames_the_launcher_)) return std::nullopt;
    const bool was_killed = exit->status > 128;
    const std::string name = launcher_.empty() ? fmt::format("rank {}", exit->child) : launcher_.front();
    return Ending{ExitStatus::kFault,
                  was_killed ? cause::kCrashed : "",
                  fmt::format("{} ended with status {} after {}", name, exit->status,
                              count_of(updates_done(server_.detector()), "update")),
                  was_killed ? fmt::format("it or a rank was killed; {}", kResumesFromCheckpoint)
                             : "read its message above, and check it with `trireme doctor --ranks 2`",
                  std::nullopt,
                  was_killed};
  }

  const Supervision& supervision_;
  const std::vector<std::string>& launcher_;
  WatchdogServer server_;
  std::set<int> signalled_;
  AwakeClock clock_;
  double gone_for_ = 0;
  std::optional<bool> blames_the_launcher_;
};

std::vector<std::string> launcher_for(const Supervision& supervision) {
  const std::optional<MpiLibrary> mpi = supervision.ranks > 1 ? mpi_for_local_launch() : std::nullopt;
  if (!mpi) return {};
  std::vector<std::string> command = mpi->local_launch_command(supervision.ranks);
  if (::access(command.front().c_str(), X_OK) == 0) return command;
  throw InputError(command.front(), "the MPI module's launcher is not there",
                   "run scripts/setup, and build again; or do without MPI, with TRIREME_TRANSPORT=tcp");
}

}  // namespace

ExitStatus supervise(Supervision supervision, const Watchdog::Show& show) {
  default_thread_count();  // a bad OMP_NUM_THREADS is refused here once, and not by every rank
  const std::vector<std::string> launcher = launcher_for(supervision);
  signals::catch_requests_to_stop();
  Children::pass_suspension_on();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::unsetenv("WORLD_SIZE");  // of a torchrun whose only worker this is
  ::setenv(Lease::kHeirVariable, ProcessId::of_self().text().c_str(), 1);

  for (int restart = 1;; ++restart) {
    Attempt attempt(supervision, launcher);
    const Ending ending = attempt.run(show);
    if (!ending.may_pass || restart > supervision.restarts || signals::request_to_stop() != 0) return ending.status;

    // What there is to overwrite by now is this run's own work.
    if (attempt.has_taken_the_folder())
      std::erase_if(supervision.arguments, [](const std::string& word) { return word.starts_with("--overwrite"); });
    const int pause = 1 << std::min(restart - 1, 4);  // shorter than a lease
    log::info("restart {} of {}, in {}", restart, supervision.restarts, format_seconds(pause));
    for (int i = 0; i < 20 * pause && signals::request_to_stop() == 0; ++i) std::this_thread::sleep_for(50ms);
    if (signals::request_to_stop() != 0) return ending.status;
  }
}

}  // namespace trireme
