#pragma once

// What the Hub's cache and S3's have in common.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/files.h"
#include "store/progress.h"

namespace trireme {

// Takes the lock at `path`, which lasts until the file closes, and only saves work. While another process has it, waits
// for as long as `bytes_arrived(stem)` keeps changing; after `timeout` without a change, throws RunError.
File lock_download(const fs::path& path, std::string_view file, std::chrono::milliseconds timeout,
                   const fs::path& stem);

// Makes `target`, a file of `bytes` bytes. `complete` gets a file that may hold the first of them, from a download that
// broke off, and must leave all of them there or throw. No other process writes that file, so this is right with no
// lock: on Lustre with localflock, and on NFS with nolock, each host may hold the same one.
//
//   STEM.incomplete                  what a failed download left, for whoever renames it first
//   STEM.trireme-PROCESS.incomplete  that process's own
void download_alone(const fs::path& stem, const fs::path& target, int64_t bytes,
                    const std::function<void(const fs::path&)>& complete);

// The size of all files whose names start as `stem`'s does.
int64_t bytes_arrived(const fs::path& stem);

// -1 if there is no such file.
int64_t size_on_disk(const fs::path& path);

// A name beside `path` that no process on any host will choose again.
fs::path unique_draft(const fs::path& path);

// Throws RunError unless the disk that holds `partial` has room. `variable` is the one that moves the cache.
void require_space(const fs::path& partial, std::string_view file, int64_t bytes, std::string_view variable);

// For notes that only save later requests. A failure goes to the log file.
void write_if_possible(const fs::path& path, std::string_view contents);

// Calls `on_download` as its contract says.
class DownloadReporter {
 public:
  DownloadReporter(const OnDownload& on_download, std::string_view file, int64_t total)
      : on_download_(on_download), file_(file), total_(total) {}

  void report(int64_t done);
  void finish() const;

 private:
  const OnDownload& on_download_;
  std::string_view file_;
  int64_t total_;
  std::chrono::steady_clock::time_point next_report_;
};

}  // namespace trireme
