#include "supervise/children.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/process.h"
#include "supervise/awake_clock.h"
#include "supervise/signals.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;

volatile std::sig_atomic_t children_group = 0;

void suspend(int /*signal*/) {
  if (children_group > 0) ::kill(-children_group, SIGTSTP);
  std::raise(SIGSTOP);
  if (children_group > 0) ::kill(-children_group, SIGCONT);
}

// Outside the supervisor's process group, it gets no signal from the terminal but through the supervisor. It must
// then not read the terminal, and may write to it only by ignoring SIGTTOU.
[[noreturn]] void become(char* const* words, bool is_launcher) {
  ::setpgid(0, children_group);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const int signal : {SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  // Slurm and systemd signal every process of a job, and a launcher would answer by killing the ranks as they save.
  signals::hold_requests_to_stop(true);
  std::signal(SIGTTOU, SIG_IGN);
  if (is_launcher) ::prctl(PR_SET_PDEATHSIG, SIGHUP);
  ::execv(words[0], words);
  ::_exit(127);
}

}  // namespace

void Children::pass_suspension_on() {
  if (std::signal(SIGTSTP, suspend) == SIG_IGN) std::signal(SIGTSTP, SIG_IGN);
}

// Orphans come to a subreaper, so this finds even ranks whose launcher has died.
Children::~Children() {
  children_group = 0;
  // A process that is stuck in the kernel cannot be waited for.
  for (int round = 0; round < 300 && ::waitpid(-1, nullptr, WNOHANG) >= 0; ++round) {
    for (const ProcessId& process : descendants()) process.signal(SIGKILL);
    std::this_thread::sleep_for(10ms);
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

void Children::start(std::vector<std::string> command, bool is_launcher) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const pid_t pid = ::fork();
  if (pid < 0) throw RunError("", "cannot start a process", "check `ulimit -u` and the free memory");
  if (pid == 0) become(words.data(), is_launcher);
  ::setpgid(pid, children_group);  // here too, so that the group is there for the next child
  if (children_group == 0) children_group = pid;
  running_.push_back(pid);
}

void Children::signal(int number) const {
  for (const int pid : running_) {
    if (pid > 0) ::kill(pid, number);
  }
}

std::optional<Children::Exit> Children::first_exit() {
  for (int child = 0; child < std::ssize(running_); ++child) {
    int status = 0;
    if (running_[child] == 0 || ::waitpid(running_[child], &status, WNOHANG) <= 0) continue;
    running_[child] = 0;
    if (!first_exit_) first_exit_ = {child, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)};
  }
  return first_exit_;
}

bool Children::wait_at_most(double seconds) {
  for (AwakeClock clock;; std::this_thread::sleep_for(2ms)) {
    if (first_exit() && std::ranges::count(running_, 0) == std::ssize(running_)) return true;
    if ((seconds -= clock.lap()) <= 0) return false;
  }
}

}  // namespace trireme
