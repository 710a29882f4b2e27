#include "cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/wording.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;

constexpr const char* kSharedColumns = "TRIREME_TERMINAL_COLUMNS";
constexpr const char* kEraseLine = "\r\x1b[K";

void write_to_stderr(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::string bar(double share) {
  constexpr int kWidth = 16;
  return fmt::format("[{:<{}}]", std::string(static_cast<size_t>(share * kWidth), '#'), kWidth);
}

}  // namespace

bool is_capable_terminal(int descriptor) { return ::isatty(descriptor) == 1 && environment_variable("TERM") != "dumb"; }

bool may_colour(int descriptor) { return is_capable_terminal(descriptor) && !environment_variable("NO_COLOR"); }

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  throw RunError("stdout", std::string("cannot write: ") + std::strerror(errno), "check where it leads");
}

Console::Console() : colour_(columns() > 0 && !environment_variable("NO_COLOR")) {
  log::set_console([this](log::Level level, std::string_view message) { show(level, message); });
}

Console::~Console() {
  log::set_console({});
  clear_progress();
}

// 0 unless stderr leads to a terminal.
int Console::columns() {
  if (const auto shared = environment_variable(kSharedColumns))
    return static_cast<int>(std::strtol(shared->c_str(), nullptr, 10));
  if (!is_capable_terminal(STDERR_FILENO)) return 0;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Console::share_terminal() {
  ::setenv(kSharedColumns, std::to_string(columns()).c_str(), 1);
  progress_is_drawn_ = columns() > 0;  // a rank that is killed leaves its line behind
}

std::string Console::label(std::string_view word, const char* colour) const {
  return colour_ ? fmt::format("\x1b[1;{}m{}:\x1b[0m ", colour, word) : fmt::format("{}: ", word);
}

void Console::write_line(const std::string& line) {
  clear_progress();
  write_to_stderr(line + "\n");
}

void Console::show(log::Level level, std::string_view message) {
  if (silent_) return;
  write_line((level == log::Level::kInfo ? "" : label("warning", "33")) + std::string(message));
}

void Console::show_ending(const Ending& ending) {
  if (ending.status == ExitStatus::kStopped) return write_line(printable(ending.cause + "; " + ending.remedy));
  write_line(label("error", "31") + printable(ending.cause) + "\n" + label("  fix", "32") + printable(ending.remedy));
}

void Console::clear_progress() {
  if (progress_is_drawn_.exchange(false)) write_to_stderr(kEraseLine);
}

void Console::progress(const std::string& line, bool must_show) {
  const auto now = std::chrono::steady_clock::now();
  const int width = columns();
  if (silent_ || (!must_show && now - last_progress_ < (width > 0 ? 50ms : 2000ms))) return;
  last_progress_ = now;
  if (width == 0) return write_line(line);
  write_to_stderr(kEraseLine + line.substr(0, width - 1));  // a line that wrapped could not be drawn over
  progress_is_drawn_ = true;
}

void Console::show_share(std::string_view activity, double share) {
  if (share == 0) last_progress_ = std::chrono::steady_clock::now();  // short work needs no bar
  progress(fmt::format("{} {} {:.0f}%", activity, bar(share), 100 * share), false);
}

Observer Console::observer() {
  const auto download = [this](const DownloadProgress& p) {
    const double share = p.total > 0 ? static_cast<double>(p.done) / static_cast<double>(p.total) : 1;
    if (p.done == p.total) return log::info("downloaded {} ({})", p.file, format_bytes(p.total));
    progress(fmt::format("{} {} {} of {}", printable(p.file), bar(std::min(share, 1.0)), format_bytes(p.done),
                         format_bytes(p.total)),
             false);
  };
  const auto update = [this](const UpdateProgress& p) {
    const std::string line =
        fmt::format("update {}/{}  loss {}  {}lr {:.2e}  {} tokens/s  {} left", p.update, p.updates,
                    std::isfinite(p.loss) ? fmt::format("{:.4f}", p.loss) : "none",
                    p.metrics.empty() ? "" : p.metrics + "  ", p.learning_rate,
                    format_count(std::llround(p.tokens_per_second)), format_seconds(std::min(p.seconds_left, 1e12)));
    if (p.update == p.updates || p.is_due_in_print) return show(log::Level::kInfo, line);
    progress(line, p.update == 1);
  };
  const auto evaluation = [this](double share) { show_share("evaluating", share); };
  return {download, update, evaluation};
}

}  // namespace trireme
