#include "base/process.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "base/files.h"

namespace trireme {
namespace {

struct Stat {
  char state = '?';
  int parent = 0;
  int64_t started = 0;
};

// The fields follow the command's name, which may itself hold spaces and brackets.
std::optional<Stat> stat_of(int pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  if (line.rfind(')') == std::string::npos) return std::nullopt;
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  Stat stat;
  fields >> stat.state >> stat.parent;
  constexpr int kFieldsBetween = 17;
  std::string skipped;
  for (int i = 0; i < kFieldsBetween; ++i) fields >> skipped;
  return fields >> stat.started ? std::optional(stat) : std::nullopt;
}

// Empty if /proc does not say.
const std::string& this_system() {
  static const std::string name = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code unknown;
    const std::string space = fs::read_symlink("/proc/self/ns/pid", unknown).string();
    return boot.empty() ? "" : boot + space;
  }();
  return name;
}

}  // namespace

ProcessId ProcessId::of_self() { return {this_system(), ::getpid(), stat_of(::getpid()).value_or(Stat{}).started}; }

std::string ProcessId::text() const { return fmt::format("{}/{}/{}", pid, started, system); }

ProcessId ProcessId::parse(const std::string& text) {
  ProcessId id;
  char slash = 0;
  std::istringstream(text) >> id.pid >> slash >> id.started >> slash >> id.system;
  return id;
}

ProcessId::State ProcessId::state() const {
  if (pid <= 0 || system.empty() || system != this_system()) return State::kElsewhere;
  const auto stat = stat_of(pid);
  // /proc may hide other users' processes.
  if (!stat) return ::kill(pid, 0) != 0 && errno == EPERM ? State::kElsewhere : State::kGone;
  if (stat->started != started || stat->state == 'Z' || stat->state == 'X') return State::kGone;
  return stat->state == 'T' || stat->state == 't' ? State::kStopped : State::kRunning;
}

void ProcessId::signal(int number) const {
  const State now = state();
  if (now == State::kRunning || now == State::kStopped) ::kill(pid, number);
}

std::vector<ProcessId> descendants() {
  std::multimap<int, ProcessId> by_parent;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const auto pid = static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (const auto stat = pid > 0 ? stat_of(pid) : std::nullopt)
      by_parent.insert({stat->parent, {this_system(), pid, stat->started}});
  }
  std::vector<ProcessId> found = {ProcessId::of_self()};
  for (size_t i = 0; i < found.size(); ++i) {
    while (auto child = by_parent.extract(found[i].pid)) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

std::string signal_name(int number) {
  static const std::map<int, const char*> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},   {SIGABRT, "SIGABRT"},
      {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"},
      {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"}, {SIGSTOP, "SIGSTOP"}};
  const auto found = names.find(number);
  return found != names.end() ? found->second : fmt::format("signal {}", number);
}

}  // namespace trireme
