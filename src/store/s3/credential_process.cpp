#include "store/s3/credential_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/pulse.h"
#include "base/wording.h"
#include "store/errand.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;

constexpr auto kPatience = 60s;
constexpr auto kRenewAhead = 10min;
// A program with a cache of its own may give the same keys again, and must not be run for every request.
constexpr auto kShortestInterval = 30s;
constexpr size_t kMostOutputBytes = 1 << 20;
constexpr const char* kRemedy = "run the command by hand; for single sign-on, run `aws sso login` first";

struct Issued {
  Credentials keys;
  WallClock::time_point renew_at;
};

struct Cache {
  std::mutex mutex;
  std::map<std::string, Issued> by_command;
};

Cache& cache() {
  static Cache instance;
  return instance;
}

// Quotes and backslashes work as in a shell, and nothing is expanded.
std::vector<std::string> words_of(const std::string& command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const char next = command.c_str()[i + 1];
    if (c == '\\' && next != 0 && (quote == 0 || (quote == '"' && (next == '"' || next == '\\')))) {
      words.back() += command[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  return words;
}

// Returns 0, or an errno. The program keeps stderr, where it says what is wrong.
int spawn(std::vector<std::string>& words, int output, pid_t& child) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int error = ::posix_spawnp(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Reads until the child has ended, which the pipe does not show if the child has left a daemon behind.
// Returns its status, or nothing if it had to be killed.
std::optional<int> collect(pid_t child, int input, std::string& output) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  int status = 0;
  for (bool has_ended = false; std::chrono::steady_clock::now() < deadline && output.size() < kMostOutputBytes;) {
    if (!is_errand_thread) pulse::beat();
    pollfd waiting{.fd = input, .events = POLLIN};
    std::array<char, 4096> piece{};
    const ssize_t count = ::poll(&waiting, 1, 0) > 0 ? ::read(input, piece.data(), piece.size()) : 0;
    if (count > 0) {
      output.append(piece.data(), count);
    } else if (has_ended) {
      return status;
    } else if (has_ended = ::waitpid(child, &status, WNOHANG) != 0; !has_ended) {
      ::poll(nullptr, 0, 5);
    }
  }
  if (::waitpid(child, &status, WNOHANG) == 0 && ::kill(child, SIGKILL) == 0) ::waitpid(child, &status, 0);
  return std::nullopt;
}

std::string output_of(const std::string& command, const std::string& place) {
  std::vector<std::string> words = words_of(command);
  expect(!words.empty(), "a setting's value is not blank");
  // The arguments are not shown, since they may hold a secret.
  const auto fail = [&](std::string_view problem) {
    return InputError(place, fmt::format("the credential_process {} {}", shorten(words.front(), 200), problem),
                      kRemedy);
  };
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw fail("cannot be started: too many files are open");
  pid_t child = 0;
  const int error = spawn(words, ends[1], child);
  ::close(ends[1]);
  std::string output;
  const std::optional<int> status = error == 0 ? collect(child, ends[0], output) : std::nullopt;
  ::close(ends[0]);
  if (error != 0) throw fail("cannot be started: " + std::generic_category().message(error));
  if (!status) throw fail("did not finish within a minute and a mebibyte of output");
  if (WIFSIGNALED(*status)) throw fail("was killed");
  if (*status != 0) throw fail(fmt::format("ended with status {}", WEXITSTATUS(*status)));
  return output;
}

// "2026-01-31T12:00:00Z", with or without a fraction, or with an offset for the Z.
std::optional<WallClock::time_point> parse_time(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  rest += std::strspn(rest, ".0123456789");
  if (*rest != 0 && ::strptime(rest, "%z", &parts) == nullptr) return std::nullopt;
  const long offset = parts.tm_gmtoff;
  parts.tm_year = std::clamp(parts.tm_year, 70, 300);  // the clock ends in 2262
  return WallClock::from_time_t(::timegm(&parts) - offset);
}

Issued issue(const std::string& command, const std::string& place) {
  // Not through `Json`, whose errors quote the text.
  const auto document = nlohmann::json::parse(output_of(command, place), nullptr, /*allow_exceptions=*/false);
  const auto text = [&](const char* key) {
    const auto found = document.find(key);
    return found != document.end() && found->is_string() ? found->get<std::string>() : std::string();
  };
  Credentials keys{text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken"), place};
  if (keys.key_id.empty() || keys.secret.empty() || document.value("Version", nlohmann::json()) != 1) {
    throw InputError(place, "the credential_process printed no JSON with Version 1, AccessKeyId and SecretAccessKey",
                     "for `aws configure export-credentials`, add `--format process`");
  }
  keys.check("AccessKeyId", "SecretAccessKey");
  if (text("Expiration").empty()) return {std::move(keys), WallClock::time_point::max()};
  const std::optional<WallClock::time_point> expiry = parse_time(text("Expiration"));
  if (!expiry) {
    throw InputError(place, "the Expiration that the credential_process printed is not a time",
                     "have it printed as 2026-01-31T12:00:00Z");
  }
  const WallClock::time_point soonest = std::min<WallClock::time_point>(WallClock::now() + kShortestInterval, *expiry);
  return {std::move(keys), std::max<WallClock::time_point>(*expiry - kRenewAhead, soonest)};
}

}  // namespace

Credentials credentials_from_process(const std::string& command, const std::string& place) {
  const std::scoped_lock lock(cache().mutex);
  Issued& issued = cache().by_command[command];
  if (WallClock::now() < issued.renew_at) return issued.keys;
  try {
    issued = issue(command, place);
  } catch (const InputError& error) {
    if (issued.keys.is_anonymous()) throw;
    log::warning("{}; using its last keys", error.what());
    issued.renew_at = WallClock::now() + kShortestInterval;
  }
  return issued.keys;
}

void note_expiry(const Credentials& keys) {
  const std::scoped_lock lock(cache().mutex);
  for (auto& [command, issued] : cache().by_command) {
    if (issued.keys == keys) issued.renew_at = {};
  }
}

}  // namespace trireme
