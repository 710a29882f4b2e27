#include "diagnose/explain/log_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "diagnose/explain/regex.h"

namespace trireme::diagnose {
namespace {

constexpr int kDeepest = 8;

// Nothing else in a name counts, so what people call a log cannot sway the verdict.
Who owner_of(const fs::path& path, bool is_in_folder) {
  static const Regex kOwnName(R"((?:^|/)rank[-_.]?(?<rank>\d+)(?:\.\w+)*$)");
  static const Regex kInFolder(
      R"((?<!local)[-_./]rank[-_.]?(?<rank>\d+)(?:[-_./](?:std)?(?:out|err|log))?(?:\.\w+)*$)");
  static const Regex kOfTorchrun(R"(attempt_\d+/(?<local>\d+)/[^/]+$)");
  const std::string text = path.string();
  auto found = kOwnName.find(text);
  if (!found && is_in_folder) found = kInFolder.find(text);
  if (!found) found = kOfTorchrun.find(text);
  if (!found) return {};
  return {.rank = found->number("rank").value_or(kNobody), .local_rank = found->number("local").value_or(kNobody)};
}

// Data, configs and weights may lie beside the logs.
bool is_log(const fs::path& path) {
  static const Regex kCertain(R"((?:^|[-_.])(?:log|out|err|stdout|stderr|[oe]\d+)(?:\.\d+)?$)");
  static const Regex kPossible(R"(^[^.]+$|\.(?:txt|\d+)$)");
  const std::string name = path.filename().string();
  if (kCertain.find(name)) return true;
  if (!kPossible.find(name) || name == "vocab.txt" || name == "merges.txt") return false;
  std::array<char, 1024> start{};
  return std::memchr(start.data(), 0, File(path, File::Mode::kRead).read_some(start.data(), start.size())) == nullptr;
}

bool is_superseded_attempt(const fs::path& folder) {
  static const Regex kAttempt(R"(^attempt_(?<number>\d{1,6})$)");
  const std::string name = folder.filename().string();
  const auto found = kAttempt.find(name);
  std::error_code ignored;
  return found && fs::exists(folder.parent_path() / fmt::format("attempt_{}", *found->number("number") + 1), ignored);
}

std::vector<LogFile> logs_under(const fs::path& folder) {
  std::vector<LogFile> logs;
  std::error_code ignored;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end; entry != end;
       ++entry) {
    const fs::path& path = entry->path();
    if (path.filename().string().starts_with('.') || entry.depth() >= kDeepest || is_superseded_attempt(path)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored) && ::access(path.c_str(), R_OK) != 0) {
      log::warning("{} cannot be read, and is left out", path.string());
    } else if (entry->is_regular_file(ignored) && is_log(path)) {
      logs.push_back({path, owner_of(path, true)});
    }
  }
  std::ranges::sort(logs, {}, &LogFile::path);
  return logs;
}

void refuse_if_compressed(const std::string& name, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, const char*>, 4> kFormats = {
      {{"\x1f\x8b\x08", "zcat"}, {"\x28\xb5\x2f\xfd", "zstdcat"}, {"\xfd\x37zXZ", "xzcat"}, {"BZh91AY", "bzcat"}}};
  for (const auto& [magic, program] : kFormats) {
    if (!start.starts_with(magic)) continue;
    throw InputError(name, "the log is compressed", fmt::format("run `{} FILE | trireme explain -`", program));
  }
}

int64_t read_stdin(char* to, int64_t count) {
  while (true) {
    const ssize_t got = ::read(STDIN_FILENO, to, count);
    if (got >= 0) return got;
    if (errno != EINTR) throw InputError("stdin", std::strerror(errno), "pipe a log in, or name its file");
  }
}

}  // namespace

std::vector<LogFile> find_logs(const fs::path& path) {
  if (path == "-") return {{path}};
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw InputError(path.string(), error.message(), "name a log, a folder of logs or a run's output folder");
  if (fs::is_directory(status)) return logs_under(path);
  return {{path, owner_of(path, false)}};
}

ByteSource open_log(const LogFile& log) {
  const auto file = log.path == "-" ? nullptr : std::make_shared<File>(log.path, File::Mode::kRead);
  return [file, name = log.name(), is_first = true](char* to, int64_t count) mutable {
    const int64_t got = file ? file->read_some(to, count) : read_stdin(to, count);
    if (std::exchange(is_first, false)) refuse_if_compressed(name, {to, static_cast<size_t>(got)});
    return got;
  };
}

}  // namespace trireme::diagnose
