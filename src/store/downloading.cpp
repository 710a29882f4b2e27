#include "store/downloading.h"

#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/pulse.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr std::chrono::milliseconds kLockPoll{50};
constexpr std::chrono::milliseconds kProgressInterval{50};

}  // namespace

File lock_download(const fs::path& path, std::string_view file, std::chrono::milliseconds timeout,
                   const std::function<int64_t()>& bytes_arrived) {
  make_folder(path.parent_path());
  int64_t arrived = -1;
  for (std::chrono::milliseconds idle{0}; idle < timeout; idle += kLockPoll) {
    // Opened anew each time, because a holder may delete the file as it lets go.
    File candidate(path, File::Mode::kAppend);
    if (candidate.try_lock()) return candidate;
    if (arrived < 0) log::info("waiting for another process that is downloading {}", file);
    if (const int64_t now = bytes_arrived(); now != arrived) {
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
    write_file_atomically(path, contents);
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
