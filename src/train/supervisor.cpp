#include "train/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <set>

#include "base/log.h"
#include "base/wording.h"
#include "comm/mpi/mpi_library.h"
#include "train/faults/hub.h"
#include "train/faults/signals.h"
#include "train/faults/verdict.h"
#include "train/lease.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;

volatile std::sig_atomic_t child_pid = 0;

void suspend(int /*signal*/) {
  if (child_pid > 0) ::kill(child_pid, SIGTSTP);
  std::raise(SIGSTOP);
  if (child_pid > 0) ::kill(child_pid, SIGCONT);
}

// The launcher, or the only rank.
class Child {
 public:
  explicit Child(std::vector<std::string> command) {
    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    const pid_t pid = ::fork();
    if (pid < 0) throw RunError("", "cannot start a process", "check `ulimit -u` and the free memory");
    if (pid == 0) become(words.data());
    child_pid = pid;
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Orphans come to a subreaper, so this finds even ranks whose launcher has died.
  ~Child() {
    child_pid = 0;
    // A process that is stuck in the kernel cannot be waited for.
    for (int round = 0; round < 300 && ::waitpid(-1, nullptr, WNOHANG) >= 0; ++round) {
      for (const ProcessId& process : descendants()) process.signal(SIGKILL);
      std::this_thread::sleep_for(10ms);
      while (::waitpid(-1, nullptr, WNOHANG) > 0) {
      }
    }
  }

  // As a shell gives it.
  std::optional<int> exit_status() {
    if (int status = 0; child_pid > 0 && ::waitpid(child_pid, &status, WNOHANG) > 0) {
      child_pid = 0;
      status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return status_;
  }

  void wait_at_most(double seconds) {
    for (AwakeClock clock; !exit_status() && (seconds -= clock.lap()) > 0;) std::this_thread::sleep_for(2ms);
  }

  // Asked first, a launcher removes its files, and does not blame the ranks that are killed here.
  void end(const Judge& judge) {
    // One that has lost a rank is ending already, and may crash if it is asked again.
    if (child_pid > 0 && std::ranges::none_of(judge.witnesses(), &Witness::lost)) ::kill(child_pid, SIGHUP);
    wait_at_most(0.05);
    for (const Witness& witness : judge.witnesses()) {
      if (witness.hello) witness.hello->process.signal(SIGKILL);
    }
    wait_at_most(4);
  }

 private:
  // In a process group of its own, it gets no signal from the terminal but through the supervisor. It must then not
  // read the terminal, and may write to it only by ignoring SIGTTOU.
  [[noreturn]] static void become(char* const* words) {
    ::setpgid(0, 0);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int signal : {SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
    // Slurm and systemd signal every process of a job, and a launcher would answer by killing the ranks as they save.
    signals::hold_requests_to_stop(true);
    std::signal(SIGTTOU, SIG_IGN);
    ::prctl(PR_SET_PDEATHSIG, SIGHUP);
    ::execv(words[0], words);
    ::_exit(127);
  }

  std::optional<int> status_;
};

// One launch of the ranks.
class Attempt {
 public:
  explicit Attempt(const Supervision& supervision)
      : supervision_(supervision), hub_(supervision.ranks, control::Server::Reach::kThisHost, std::nullopt) {}

  Ending run(const std::vector<std::string>& command, const Watchdog::Show& show) {
    ::setenv(kSupervisorVariable, hub_.server().invitation().text().c_str(), 1);
    std::optional<Ending> verdict;
    {
      Child child(command);
      while (!verdict && !hub_.judge().conclusion()) {
        verdict = hub_.attend();
        if (const std::optional<Ending> words = hub_.take_acknowledgement()) show(*words);
        if (!verdict) verdict = pass_signal_on();
        if (!verdict) verdict = notice_exit(child, command.front());
      }
      if (!verdict) child.wait_at_most(10);
      if (!child.exit_status()) child.end(hub_.judge());
    }
    if (!verdict) return *hub_.judge().conclusion();
    hub_.record(*verdict);
    show(*verdict);
    return *verdict;
  }

  bool has_taken_the_folder() const { return hub_.has_folder(); }

 private:
  std::optional<Ending> pass_signal_on() {
    const int signal = signals::request_to_stop();
    if (signal == 0) return std::nullopt;
    if (!supervision_.stops_in_order)
      return Ending{ExitStatus::kFault, cause::kSignal, "stopped by " + signal_name(signal), "run it again"};
    if (signals::is_insisted_on()) return interrupted_twice();
    for (const Witness& witness : hub_.judge().witnesses()) {
      // SIGHUP would be lost on ranks that ignore it, and a second SIGINT would mean more than the first.
      if (witness.hello && signalled_.insert(witness.hello->rank).second && witness.beat.signal == 0)
        witness.hello->process.signal(signal == SIGHUP ? SIGTERM : signal);
    }
    return std::nullopt;
  }

  // The ranks' own last words, which may still be on their way, explain more than the launcher's status.
  std::optional<Ending> notice_exit(Child& child, const std::string& name) {
    const double seconds = clock_.lap();
    if (!child.exit_status() || hub_.judge().conclusion()) return std::nullopt;
    if (!blames_the_launcher_) blames_the_launcher_ = supervision_.ranks > 1 && !hub_.judge().finding();
    if ((gone_for_ += seconds) < 0.2 || (hub_.judge().finding() && !*blames_the_launcher_)) return std::nullopt;
    const bool was_killed = *child.exit_status() > 128;
    return Ending{ExitStatus::kFault,
                  was_killed ? cause::kCrashed : "",
                  fmt::format("{} ended with status {} after {}", name, *child.exit_status(),
                              count_of(updates_done(hub_.judge()), "update")),
                  was_killed ? "it or a rank was killed; the same command resumes from the last checkpoint"
                             : "read its message above, and check it with `trireme doctor --ranks 2`",
                  std::nullopt,
                  was_killed};
  }

  const Supervision& supervision_;
  Hub hub_;
  std::set<int> signalled_;
  AwakeClock clock_;
  double gone_for_ = 0;
  std::optional<bool> blames_the_launcher_;
};

std::vector<std::string> command_for(const Supervision& supervision) {
  std::vector<std::string> command;
  if (supervision.ranks > 1) {
    command = MpiLibrary().local_launch_command(supervision.ranks);
    if (::access(command.front().c_str(), X_OK) != 0) {
      throw InputError(command.front(), "the MPI module's launcher is not there", "run scripts/setup, and build again");
    }
  }
  command.push_back(this_program().string());
  return command;
}

}  // namespace

ExitStatus supervise(Supervision supervision, const Watchdog::Show& show) {
  default_thread_count();  // a bad OMP_NUM_THREADS is refused here once, and not by every rank
  const std::vector<std::string> launch = command_for(supervision);
  signals::catch_requests_to_stop();
  if (std::signal(SIGTSTP, suspend) == SIG_IGN) std::signal(SIGTSTP, SIG_IGN);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::setenv(Lease::kHeirVariable, ProcessId::of_self().text().c_str(), 1);

  for (int restart = 1;; ++restart) {
    std::vector<std::string> command = launch;
    command.insert(command.end(), supervision.arguments.begin(), supervision.arguments.end());
    Attempt attempt(supervision);
    const Ending ending = attempt.run(command, show);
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
