#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "base/files.h"

namespace trireme {

// Lets one process make a file while others, on any host, wait for it. It only saves work: where locks do not reach,
// or the maker hangs, several make the file at once, so it must still be put in place atomically.
class BuildTurn {
 public:
  using Time = std::chrono::steady_clock;

  // Returns once this process holds the lock; or the holder has finished or failed; or the holder has shown no life
  // for `patience`. If the holder is killed, one of those waiting takes over. Waiting counts as progress for the
  // watchdog. Throws RunError if the lock's file cannot be made.
  BuildTurn(const fs::path& lock, const std::function<void()>& on_waiting,
            Time::duration patience = std::chrono::minutes(2));
  BuildTurn(const BuildTurn&) = delete;
  BuildTurn& operator=(const BuildTurn&) = delete;
  ~BuildTurn();

  bool holds_lock() const { return file_.has_value(); }
  // To be called often, while making the file.
  void show_life();

 private:
  std::optional<File> file_;
  Time::duration patience_;
  Time::time_point last_sign_ = Time::now();
};

}  // namespace trireme
