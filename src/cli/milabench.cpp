#include "cli/milabench.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/wording.h"
#include "supervise/watchdog.h"

namespace trireme::milabench {
namespace {

constexpr const char* kDescriptor = "DATA_FD";
constexpr const char* kHolder = "TRIREME_DATA_FD_HOLDER";

std::optional<int> number_in(const char* variable) {
  const auto text = environment_variable(variable);
  if (!text) return std::nullopt;
  constexpr int kMost = 1'000'000'000;
  const std::optional<int64_t> number = parse_count(*text);
  if (!number || *number > kMost)
    throw InputError(variable, fmt::format("'{}' is not a whole number from 0 up", shorten(*text)),
                     "correct it, or unset it");
  return static_cast<int>(*number);
}

// As milabench's own benchmarks find it: its helpers' variables, or else the benchmark's definition. 0 is for no limit.
int64_t updates_wanted() {
  constexpr int kUsualSkip = 5;
  constexpr int kOfItsLanguageModels = 30;
  if (const auto count = number_in("VOIR_EARLYSTOP_COUNT"))
    return *count == 0 ? 0 : *count + number_in("VOIR_EARLYSTOP_SKIP").value_or(kUsualSkip);
  const Json options = Json::parse(environment_variable("MILABENCH_CONFIG").value_or("{}"), "MILABENCH_CONFIG",
                                   "correct the benchmark's definition")["voir"]["options"];
  const auto count = [](const Json& value, int64_t usual) {
    return std::clamp<int64_t>(value.integer_or(usual), 0, INT32_MAX);
  };
  const int64_t stop = count(options["stop"], kOfItsLanguageModels);
  return stop == 0 ? 0 : stop + count(options["skip"], 0);
}

// On stdout, data hides in an escape sequence that terminals ignore: each half byte, added to '0'.
std::string smuggled(const std::string& text) {
  std::string sequence = "\x1b[";
  for (const unsigned char byte : text)
    sequence += {static_cast<char>('0' + byte / 16), static_cast<char>('0' + byte % 16)};
  return sequence + "z";
}

class Channel {
 public:
  explicit Channel(int descriptor) : is_stdout_(descriptor == STDOUT_FILENO) {
    const int holder = number_in(kHolder).value_or(::getpid());
    // A launcher forwards stdout and stderr, and closes the rest.
    const bool is_here = holder == ::getpid() || descriptor <= STDERR_FILENO;
    own_ = is_here
               ? ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)
               : ::open(fmt::format("/proc/{}/fd/{}", holder, descriptor).c_str(),
                        O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK);  // or it would wait for a reader that has gone
    if (own_ < 0 || (!is_here && ::fcntl(own_, F_SETFL, O_APPEND) != 0)) fail("open it");
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { ::close(own_); }

  void send(const std::string& line) const {
    const std::string text = is_stdout_ ? smuggled(line + "\n") : line + "\n";
    for (size_t sent = 0; sent < text.size();) {
      const ssize_t count = ::write(own_, text.data() + sent, text.size() - sent);
      if (count < 0 && errno != EINTR) fail("write to it");
      sent += std::max<ssize_t>(count, 0);
    }
  }

 private:
  [[noreturn]] static void fail(std::string_view action) {
    throw RunError(kDescriptor, fmt::format("cannot {}: {}", action, std::strerror(errno)),
                   "check that its reader is still there, or unset it");
  }

  bool is_stdout_;
  int own_ = -1;
};

class Reporter {
 public:
  explicit Reporter(int descriptor) : channel_(descriptor), wanted_(updates_wanted()) {}

  void report(const UpdateProgress& progress) {
    const int64_t possible = ++reported_ + progress.updates - progress.update;
    const double now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
    const double rate = static_cast<double>(progress.tokens) / progress.seconds;
    channel_.send(json_text({{"task", "train"}, {"rate", rate}, {"units", "items/s"}, {"time", now}}));
    // Python reads NaN, which is not JSON, and milabench fails a run that has one; null would break its summary.
    channel_.send(std::isfinite(progress.loss) ? json_text({{"task", "train"}, {"loss", progress.loss}, {"time", now}})
                                               : fmt::format(R"({{"task":"train","loss":NaN,"time":{:.6f}}})", now));
    channel_.send(json_text(
        {{"task", "early_stop"}, {"progress", {reported_, wanted_ > 0 ? std::min(wanted_, possible) : possible}}}));
  }

  int64_t wanted() const { return wanted_; }
  bool has_enough() const { return wanted_ > 0 && reported_ >= wanted_; }

 private:
  Channel channel_;
  int64_t wanted_;
  int64_t reported_ = 0;
};

}  // namespace

void claim_descriptor() {
  const std::optional<int> descriptor = number_in(kDescriptor);
  if (!descriptor || environment_variable(kSupervisorVariable)) return;
  updates_wanted();
  // Under mpirun or srun, the number may have come to mean one of the launcher's own sockets.
  struct stat about {};
  const bool is_usable = ::fstat(*descriptor, &about) == 0 && (::fcntl(*descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY &&
                         (*descriptor <= STDERR_FILENO || !S_ISSOCK(about.st_mode));
  if (!is_usable) {
    throw InputError(kDescriptor, fmt::format("{} is not a pipe or a file that is open for writing", *descriptor),
                     "unset it; or under mpirun or srun, which pass no other descriptor on, set it to 1");
  }
  ::setenv(kHolder, std::to_string(::getpid()).c_str(), 1);
}

Observer reporting(Observer observer) {
  const std::optional<int> descriptor = number_in(kDescriptor);
  if (!descriptor) return observer;
  const auto reporter = std::make_shared<Reporter>(*descriptor);
  if (reporter->wanted() > 0) {
    log::info(
        "DATA_FD is set, so this is a benchmark: it stops after {} with no model saved, unless VOIR_EARLYSTOP_COUNT is "
        "0",
        count_of(reporter->wanted(), "update"));
  }
  observer.update = [reporter, show = std::move(observer.update)](const UpdateProgress& progress) {
    show(progress);
    reporter->report(progress);
  };
  observer.wants_stop = [reporter] { return reporter->has_enough(); };
  return observer;
}

}  // namespace trireme::milabench
