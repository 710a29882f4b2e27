#include "train/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/files.h"
#include "base/machine.h"
#include "comm/mpi/mpi_library.h"

namespace trireme {
namespace {

// Names a file to which each rank appends its exit status, as one digit.
constexpr const char* kVerdictVariable = "TRIREME_VERDICT_FILE";
constexpr unsigned kSecondsToStop = 10;

volatile std::sig_atomic_t launcher_pid = 0;
volatile std::sig_atomic_t stopped_by = 0;

void signal_launcher(int signal) {
  if (launcher_pid > 0) ::kill(launcher_pid, signal);
}

// The launcher is asked only once: at a second signal it would quit without ending its ranks or removing its files.
void stop(int signal) {
  if (stopped_by != 0) return;
  stopped_by = signal;
  signal_launcher(SIGTERM);
  ::alarm(kSecondsToStop);
}

void suspend(int /*signal*/) {
  signal_launcher(SIGTSTP);
  std::raise(SIGSTOP);
  signal_launcher(SIGCONT);
}

// What was ignored stays so, as nohup needs.
void handle(int signal, void (*handler)(int)) {
  if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
}

// It has a name only under /proc, so not even a supervisor that is killed leaves it behind.
class VerdictFile {
 public:
  VerdictFile() : descriptor_(::memfd_create("trireme-verdict", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw RunError("", "cannot create a file in memory", "check `ulimit -n` and the free memory");
    ::setenv(kVerdictVariable, path().c_str(), 1);
  }
  VerdictFile(const VerdictFile&) = delete;
  VerdictFile& operator=(const VerdictFile&) = delete;
  ~VerdictFile() { ::close(descriptor_); }

  std::string read() const { return read_file(path()); }

 private:
  fs::path path() const { return fs::canonical("/proc/self") / "fd" / std::to_string(descriptor_); }

  int descriptor_;
};

// In a process group of its own, the launcher gets no signal from the terminal but through the supervisor. It must
// then not read the terminal, and may write to it only by ignoring SIGTTOU.
[[noreturn]] void become_launcher(char* const* words) {
  ::setpgid(0, 0);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  std::signal(SIGTTOU, SIG_IGN);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // no rank outlives a supervisor that is killed
  ::execv(words[0], words);
  ::_exit(127);
}

// Returns the status that waitpid gives.
int run_and_wait(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  const pid_t pid = ::fork();
  if (pid < 0) throw RunError("", "cannot start a process", "check `ulimit -u` and the free memory");
  if (pid == 0) become_launcher(words.data());
  launcher_pid = pid;
  std::signal(SIGALRM, [](int /*signal*/) { signal_launcher(SIGKILL); });
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) handle(signal, stop);
  handle(SIGTSTP, suspend);
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  launcher_pid = 0;
  return status;
}

}  // namespace

ExitStatus supervise(int ranks, std::span<const std::string> arguments) {
  default_thread_count();  // a bad OMP_NUM_THREADS is refused here once, and not by every rank
  std::vector<std::string> command = MpiLibrary().local_launch_command(ranks);
  if (::access(command.front().c_str(), X_OK) != 0) {
    throw InputError(command.front(), "the MPI module's launcher is not there", "run scripts/setup, and build again");
  }
  command.push_back(this_program().string());
  command.insert(command.end(), arguments.begin(), arguments.end());

  const VerdictFile file;
  const int status = run_and_wait(command);
  const std::string verdicts = file.read();
  if (const size_t failure = verdicts.find_first_not_of('0'); failure != std::string::npos) {
    return static_cast<ExitStatus>(verdicts[failure] - '0');
  }
  if (std::ssize(verdicts) == ranks) return ExitStatus::kDone;
  if (stopped_by != 0)
    throw RunError("", fmt::format("stopped by a signal ({})", ::strsignal(stopped_by)), "run the job again");
  throw RunError("",
                 fmt::format("a rank ended without a word, and {} gave status {}", command.front(),
                             WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)),
                 "the lines above name it; status 137 means that it was killed, most often for memory");
}

bool report_to_supervisor(ExitStatus status) {
  const auto path = environment_variable(kVerdictVariable);
  if (!path) return false;
  try {
    File(*path, File::Mode::kAppend).write(std::to_string(static_cast<int>(status)));
    return true;
  } catch (const Error&) {
    return false;  // the exit status will have to do
  }
}

}  // namespace trireme
