#include "train/supervisor.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/files.h"
#include "comm/mpi/mpi_library.h"

namespace trireme {
namespace {

// Names a file to which each rank appends its exit status, as one digit.
constexpr const char* kVerdictVariable = "TRIREME_VERDICT_FILE";

volatile std::sig_atomic_t launcher_pid = 0;
volatile std::sig_atomic_t stopped_by = 0;

void pass_on(int signal) {
  stopped_by = signal;
  if (launcher_pid > 0) ::kill(launcher_pid, SIGTERM);
}

class VerdictFile {
 public:
  VerdictFile() : path_((fs::temp_directory_path() / "trireme-verdict-XXXXXX").string()) {
    const int descriptor = ::mkstemp(path_.data());
    if (descriptor < 0) throw RunError(path_, "cannot create the file", "set TMPDIR to a folder that you can write to");
    ::close(descriptor);
    ::setenv(kVerdictVariable, path_.c_str(), 1);
  }
  VerdictFile(const VerdictFile&) = delete;
  VerdictFile& operator=(const VerdictFile&) = delete;
  ~VerdictFile() { ::unlink(path_.c_str()); }

  std::string read() const { return read_file(path_); }

 private:
  std::string path_;
};

// Returns the status that waitpid gives.
int run_and_wait(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, pass_on);
  const pid_t pid = ::fork();
  if (pid < 0) throw RunError("", "cannot start a process", "check `ulimit -u` and the free memory");
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // no rank outlives a supervisor that is killed
    ::execv(words[0], words.data());
    ::_exit(127);
  }
  launcher_pid = pid;
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  launcher_pid = 0;
  return status;
}

}  // namespace

ExitStatus supervise(int ranks, std::span<const std::string> arguments) {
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
