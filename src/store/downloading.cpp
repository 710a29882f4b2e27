#include "store/downloading.h"

#include <fmt/format.h>

#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/pulse.h"
#include "base/wording.h"
#include "store/url.h"

namespace trireme {
namespace {

constexpr std::chrono::milliseconds kLockPoll{50};
constexpr std::chrono::milliseconds kProgressInterval{50};
constexpr const char* kOwned = ".trireme-";
constexpr const char* kIncomplete = ".incomplete";

std::vector<fs::path> files_starting_with(const fs::path& prefix) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(prefix.parent_path(), error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix.filename().string())) files.push_back(entry->path());
  }
  return files;
}

// Renames to `own` the longest partial file that has no writer. Of a process on another host that is never certain.
void adopt_partial(const std::string& stem, const fs::path& own) {
  fs::path longest = stem + kIncomplete;
  for (const fs::path& file : files_starting_with(stem + kOwned)) {
    const std::string name = file.stem().string();
    const ProcessId owner = ProcessId::parse(percent_decode(name.substr(name.rfind(kOwned) + std::strlen(kOwned))));
    if (owner.state() == ProcessId::State::kGone && size_on_disk(file) > size_on_disk(longest)) longest = file;
  }
  std::error_code absent;
  fs::rename(longest, own, absent);
}

}  // namespace

File lock_download(const fs::path& path, std::string_view file, std::chrono::milliseconds timeout,
                   const fs::path& stem) {
  make_folder(path.parent_path());
  int64_t arrived = -1;
  for (std::chrono::milliseconds idle{0}; idle < timeout; idle += kLockPoll) {
    // Opened anew each time, because a holder may delete the file as it lets go.
    File candidate(path, File::Mode::kAppend);
    if (candidate.try_lock()) return candidate;
    if (arrived < 0) log::info("waiting for another process that is downloading {}", file);
    if (const int64_t now = bytes_arrived(stem); now != arrived) {
      arrived = now;
      idle = {};
    }
    pulse::beat();
    std::this_thread::sleep_for(kLockPoll);
  }
  throw RunError(path.string(),
                 fmt::format("another process is downloading {} but has made no progress for {}", file,
                             format_seconds(std::chrono::duration<double>(timeout).count())),
                 "resume or end that process, then run again");
}

void download_alone(const fs::path& stem, const fs::path& target, int64_t bytes,
                    const std::function<void(const fs::path&)>& complete) {
  const fs::path own = stem.string() + kOwned + percent_encode(ProcessId::of_self().text()) + kIncomplete;
  const fs::path shared = stem.string() + kIncomplete;
  adopt_partial(stem, own);
  std::error_code ignored;
  try {
    complete(own);
    make_folder(target.parent_path());
    // Replacing a file would break the reads of another host that has it open.
    if (size_on_disk(target) != bytes) fs::rename(own, target);
  } catch (...) {
    // Whoever finishes first removes the others' files, and their failure then means nothing.
    if (size_on_disk(target) != bytes) {
      fs::rename(own, shared, ignored);
      throw;
    }
  }
  for (const fs::path& file : files_starting_with(stem.string() + kOwned)) fs::remove(file, ignored);
  fs::remove(shared, ignored);
}

int64_t bytes_arrived(const fs::path& stem) {
  int64_t total = 0;
  for (const fs::path& file : files_starting_with(stem)) total += std::max<int64_t>(0, size_on_disk(file));
  return total;
}

int64_t size_on_disk(const fs::path& path) {
  std::error_code error;
  const uintmax_t bytes = fs::file_size(path, error);
  return error ? -1 : static_cast<int64_t>(bytes);
}

fs::path unique_draft(const fs::path& path) {
  std::random_device entropy;
  return path.parent_path() / fmt::format(".trireme-{:08x}{:08x}.draft", entropy(), entropy());
}

void require_space(const fs::path& partial, std::string_view file, int64_t bytes, std::string_view variable) {
  std::error_code error;
  const fs::space_info space = fs::space(partial, error);
  // Some network and FUSE file systems report no figures at all.
  if (error || space.capacity == 0 || space.available >= static_cast<uintmax_t>(bytes)) return;
  throw RunError(partial.parent_path().string(),
                 fmt::format("{} needs {}, but the disk has {} free", file, format_bytes(bytes),
                             format_bytes(static_cast<int64_t>(space.available))),
                 fmt::format("free some space, or set {} to a folder on a larger disk", variable));
}

void write_if_possible(const fs::path& path, std::string_view contents) {
  try {
    make_folder(path.parent_path());
    const fs::path draft = unique_draft(path);  // processes on two hosts may have the same number
    write_file_atomically(draft, contents);
    fs::rename(draft, path);
  } catch (const std::runtime_error& error) {
    log::write_to_file_only(log::Level::kInfo, fmt::format("the cache was not updated: {}", error.what()));
  }
}

void DownloadReporter::report(int64_t done) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_download_ || done == total_ || now < next_report_) return;
  next_report_ = now + kProgressInterval;
  on_download_({file_, done, total_});
}

void DownloadReporter::finish() const {
  if (on_download_) on_download_({file_, total_, total_});
}

}  // namespace trireme
