#include "data/cache/build_turn.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/pulse.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;

// Nothing if the file is gone. Opening it makes NFS ask the server.
std::optional<int64_t> size_of(const fs::path& path) {
  try {
    return File(path, File::Mode::kRead).size();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

// The holder lengthens the lock's file now and then, and removes it when it is done, whether or not it succeeded.
// After a failure, such as a bad row, all who waited therefore meet it at once rather than one after another.
BuildTurn::BuildTurn(const fs::path& lock, const std::function<void()>& on_waiting, Time::duration patience)
    : patience_(patience) {
  File file(lock, File::Mode::kAppend);
  std::optional<int64_t> size = size_of(lock);
  for (Time::duration pause = 2ms; !file.try_lock(); pause = std::min<Time::duration>(pause * 5 / 4, 500ms)) {
    on_waiting();
    std::this_thread::sleep_for(pause);
    pulse::beat();
    const std::optional<int64_t> before = std::exchange(size, size_of(lock));
    if (size != before) last_sign_ = Time::now();
    if (!size || Time::now() - last_sign_ > patience) return;
  }
  if (size_of(lock)) file_.emplace(std::move(file));
}

BuildTurn::~BuildTurn() {
  std::error_code ignored;
  if (file_) fs::remove(file_->path(), ignored);
}

void BuildTurn::show_life() {
  if (!file_ || Time::now() - last_sign_ < patience_ / 12) return;
  file_->write(".");
  file_->sync();
  last_sign_ = Time::now();
}

}  // namespace trireme
