#include "generate/scorer_command.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/process.h"
#include "base/pulse.h"
#include "base/strings.h"
#include "base/wording.h"
#include "job/value.h"
#include "supervise/signals.h"

namespace trireme {
namespace {

constexpr size_t kLongestScoreLine = 1000;
constexpr size_t kKeptOfStderr = 1500;
constexpr double kPatienceAtAStop = 2;  // seconds

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0)
      throw RunError("", fmt::format("the scorer cannot be started: {}", std::strerror(errno)), "see `ulimit -n`");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int operator*() const { return number_; }

 private:
  int number_;
};

// The parent keeps both ends open, so it learns of the child's end from its status, and not from the pipe.
struct ScorerPipe {
  ScorerPipe() : ScorerPipe(open()) {}
  explicit ScorerPipe(std::array<int, 2> ends) : from(ends[0]), to(ends[1]) {}

  static std::array<int, 2> open() {
    std::array<int, 2> ends{};
    return ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ends : std::array{-1, -1};
  }

  // Appends what is waiting, and says whether there was any.
  bool read_into(std::string& text) const {
    pollfd waiting{.fd = *from, .events = POLLIN};
    std::array<char, 16384> piece{};
    const ssize_t count = ::poll(&waiting, 1, 0) > 0 ? ::read(*from, piece.data(), piece.size()) : 0;
    if (count > 0) text.append(piece.data(), count);
    return count > 0;
  }

  Descriptor from;
  Descriptor to;
};

// A program in a process group of its own, which Ctrl-C does not reach, and which is killed as a whole in the end.
class ScorerProcess {
 public:
  // Its stdin is a file in memory, so it may read as much of that as it likes, when it likes.
  ScorerProcess(const ScorerSpec& scorer, std::string_view input) : input_(::memfd_create("rows", MFD_CLOEXEC)) {
    for (size_t done = 0; done < input.size() && error_ == 0;) {
      const ssize_t count = ::pwrite(*input_, input.data() + done, input.size() - done, static_cast<off_t>(done));
      error_ = count < 0 ? errno : 0;
      done += std::max<ssize_t>(count, 0);
    }
    if (error_ == 0) error_ = spawn(scorer);
  }
  ScorerProcess(const ScorerProcess&) = delete;
  ScorerProcess& operator=(const ScorerProcess&) = delete;
  ~ScorerProcess() {
    if (error_ != 0) return;
    ::kill(-id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  int error() const { return error_; }
  // Waits a little for output. The process is not reaped, so that its group's number stays its own.
  std::optional<siginfo_t> ending() const {
    std::array<pollfd, 2> waiting = {{{.fd = *out.from, .events = POLLIN}, {.fd = *err.from, .events = POLLIN}}};
    ::poll(waiting.data(), waiting.size(), 2);
    siginfo_t info{};
    ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid != 0 ? std::optional(info) : std::nullopt;
  }

  ScorerPipe out;
  ScorerPipe err;

 private:
  int spawn(const ScorerSpec& scorer) {
    std::vector<std::string> words = scorer.command;
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, *input_, STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, *out.to, STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, *err.to, STDERR_FILENO);
    ::posix_spawn_file_actions_addchdir_np(&actions, scorer.folder.c_str());
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    sigset_t signals;
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    ::sigfillset(&signals);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    const int error = ::posix_spawnp(&id_, arguments.front(), &actions, &attributes, arguments.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    return error;
  }

  Descriptor input_;
  pid_t id_ = 0;
  int error_ = 0;
};

// Moves the whole lines of `text` to `scores`. Returns what is wrong with them, if anything.
std::string take_scores(std::string& text, std::vector<double>& scores, size_t count) {
  for (size_t end = text.find('\n'); end != std::string::npos || text.size() > kLongestScoreLine;
       end = text.find('\n')) {
    const std::string line(stripped(std::string_view(text).substr(0, end)));
    text.erase(0, end == std::string::npos ? end : end + 1);
    if (line.empty()) continue;
    const std::optional<double> score = parse_number(line);
    if (!score || std::abs(*score) > 1e30)
      return fmt::format("wrote '{}' for row {}, which is not a finite number", printable(shorten(line)),
                         scores.size() + 1);
    if (scores.size() == count)
      return fmt::format("wrote more than {} for as many rows", count_of(std::ssize(scores), "score"));
    scores.push_back(*score);
  }
  return "";
}

std::string complaint_about(const siginfo_t& ending, size_t scores, size_t count) {
  if (ending.si_code != CLD_EXITED) return "was ended by " + signal_name(ending.si_status);
  if (ending.si_status != 0) return fmt::format("exited with {}", ending.si_status);
  if (scores == count) return "";
  return fmt::format("wrote {} for {}", count_of(static_cast<int64_t>(scores), "score"),
                     count_of(static_cast<int64_t>(count), "row"));
}

}  // namespace

void require_program(const ScorerSpec& scorer, const std::string& place) {
  const std::string& name = scorer.command.front();
  const std::string path =
      name.find('/') != std::string::npos ? "." : environment_variable("PATH").value_or("/bin:/usr/bin");
  for (const std::string_view folder : split(path, ":")) {
    std::error_code ignored;
    const fs::path file = scorer.folder / folder / name;
    if (fs::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0) return;
  }
  throw InputError(
      place,
      fmt::format("there is no program '{}' that can be run from {}", shorten(name, 200), scorer.folder.string()),
      "give each word apart, as [python3, score.py]; a program in that folder needs ./ and chmod +x");
}

std::vector<double> run_scorer_command(const ScorerSpec& scorer, const std::string& place, std::string_view input,
                                       size_t count) {
  const ScorerProcess process(scorer, input);
  std::string problem =
      process.error() != 0 ? fmt::format("cannot be started: {}", std::strerror(process.error())) : "";
  std::vector<double> scores;
  std::string out;
  std::string err;
  auto last_unasked = std::chrono::steady_clock::now();
  for (auto last_score = std::chrono::steady_clock::now(); problem.empty();) {
    pulse::beat();
    const std::optional<siginfo_t> ending = process.ending();
    const size_t before = scores.size();
    const bool has_written = process.out.read_into(out);
    const bool has_complained = process.err.read_into(err);
    err.erase(0, err.size() - std::min(err.size(), kKeptOfStderr));
    const bool is_done = ending && !has_written && !has_complained;
    if (is_done) out += '\n';
    problem = take_scores(out, scores, count);
    if (is_done && problem.empty()) problem = complaint_about(*ending, scores.size(), count);
    if (is_done && problem.empty()) return scores;
    if (scores.size() > before) last_score = std::chrono::steady_clock::now();
    if (signals::request_to_stop() == 0) last_unasked = std::chrono::steady_clock::now();
    // A signal to the whole job may have ended the scorer too.
    if (signals::request_to_stop() != 0 && (!problem.empty() || seconds_since(last_unasked) > kPatienceAtAStop))
      throw Error(ExitStatus::kStopped, "",
                  "stopped by " + signal_name(signals::request_to_stop()) + " while the scorer ran", "");
    if (problem.empty() && seconds_since(last_score) > scorer.timeout) {
      problem = scores.size() == count
                    ? fmt::format("had not exited {:g} s after its last score", scorer.timeout)
                    : fmt::format("gave no score for {:g} s, after {} of {}", scorer.timeout, scores.size(), count);
    }
  }
  const std::string_view said = stripped(err);
  throw RunError(place,
                 fmt::format("the scorer {} {}{}", shorten(scorer.command.front(), 200), problem,
                             said.empty() ? "" : "; its last words were:\n" + printable(said)),
                 "have it write one number a line for each line of JSON that it reads, or give it a longer `timeout`");
}

}  // namespace trireme
