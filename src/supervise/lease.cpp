#include "supervise/lease.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/process.h"
#include "base/pulse.h"
#include "base/wording.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPrefix = ".lease-";

// Not through File, whose reads would count as the run's progress.
std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// By the file server's clock. Opening the file makes NFS fetch the time afresh.
std::optional<std::chrono::nanoseconds> time_of(const fs::path& file, int flags = O_RDONLY) {
  const int descriptor = ::open(file.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) return std::nullopt;
  struct stat status {};
  ::fstat(descriptor, &status);
  ::close(descriptor);
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

}  // namespace

Lease::Lease(fs::path folder, const std::string& place, std::function<void()> on_loss, const Terms& terms)
    : folder_(std::move(folder)),
      on_loss_(std::move(on_loss)),
      terms_(terms),
      owner_(fmt::format("{} {} {}", ProcessId::of_self().text(), host_name(),
                         environment_variable(kHeirVariable).value_or(""))) {
  do {
    const int64_t last = last_generation();
    if (last > 0) wait_until_free(last, place);
    const int descriptor = ::open(file(last + 1).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0 && errno == EEXIST) continue;
    const bool written = descriptor >= 0 && ::write(descriptor, owner_.data(), owner_.size()) == std::ssize(owner_);
    const std::string problem = fmt::format("cannot write to {}: {}", folder_.string(), std::strerror(errno));
    const bool is_full = errno == ENOSPC || errno == EDQUOT;
    if (descriptor >= 0) ::close(descriptor);
    if (!written) {
      ::unlink(file(last + 1).c_str());
      throw Error(is_full ? ExitStatus::kFault : ExitStatus::kBadInput, place, problem,
                  is_full ? "free some space" : "choose another folder");
    }
    generation_ = last + 1;
  } while (generation_ == 0 || generation_ != last_generation());
  ::unlink(file(generation_ - 1).c_str());
  thread_ = std::thread([this] { renew(); });
}

Lease::~Lease() {
  {
    const std::scoped_lock lock(mutex_);
    released_ = true;
  }
  wake_.notify_one();
  thread_.join();
  if (is_held()) ::unlink(file(generation_).c_str());
}

fs::path Lease::file(int64_t generation) const { return folder_ / fmt::format("{}{}", kPrefix, generation); }

int64_t Lease::last_generation() const {
  int64_t last = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    const int64_t generation = name.starts_with(kPrefix) ? std::strtoll(name.c_str() + kPrefix.size(), nullptr, 10) : 0;
    if (generation < (int64_t{1} << 40) && entry.path() == file(generation)) last = std::max(last, generation);
  }
  return last;
}

void Lease::wait_until_free(int64_t generation, const std::string& place) const {
  const auto renewed_at = time_of(file(generation));
  const fs::path probe = folder_ / fmt::format(".clock-{}-{}", host_name(), ::getpid());
  const auto server_now = time_of(probe, O_WRONLY | O_CREAT | O_TRUNC);
  ::unlink(probe.c_str());
  const auto age = renewed_at && server_now ? std::max(0ns, *server_now - *renewed_at) : 0ns;

  bool has_said_so = false;
  for (const auto start = std::chrono::steady_clock::now();; std::this_thread::sleep_for(terms_.renewal / 20)) {
    pulse::beat();
    const auto waited = std::chrono::steady_clock::now() - start;
    const auto time = time_of(file(generation));
    std::string process;
    std::string host;
    std::string heir;
    std::istringstream(first_line(file(generation))) >> process >> host >> heir;
    const bool is_inherited = ProcessId::parse(process).state() == ProcessId::State::kGone && !heir.empty() &&
                              heir != environment_variable(kHeirVariable);
    const ProcessId owner = ProcessId::parse(is_inherited ? heir : process);
    const ProcessId::State state = owner.state();
    const bool is_elsewhere = state == ProcessId::State::kElsewhere;
    if (!time || state == ProcessId::State::kGone ||
        (is_elsewhere && time == renewed_at && age + waited > terms_.expiry))
      return;

    const std::string who = fmt::format("process {} on {}", owner.pid, shorten(host));
    // An owner on this host gets a moment, since it may have just been killed.
    if (is_elsewhere ? time != renewed_at : waited > terms_.renewal) {
      throw InputError(place, fmt::format("{} is in use by a run that is still going ({})", folder_.string(), who),
                       "wait for it, stop it, or choose another folder");
    }
    if (is_elsewhere && waited > 2 * terms_.renewal && !std::exchange(has_said_so, true)) {
      log::info("{} was held by {}; waiting up to {} for its lease to expire", folder_.string(), who,
                format_seconds(std::chrono::duration<double>(terms_.expiry - age - waited).count()));
    }
  }
}

// Only clear evidence counts as a loss: a disk that fails for a moment is none.
bool Lease::is_held() const {
  if (::access(file(generation_ + 1).c_str(), F_OK) == 0) return false;
  if (::access(file(generation_).c_str(), F_OK) != 0) return errno != ENOENT;
  const std::string owner = first_line(file(generation_));
  return owner.empty() || owner == owner_;
}

void Lease::renew() {
  for (std::unique_lock lock(mutex_); !wake_.wait_for(lock, terms_.renewal, [&] { return released_; });) {
    if (!is_held()) return on_loss_();
    ::utimensat(AT_FDCWD, file(generation_).c_str(), nullptr, 0);
  }
}

}  // namespace trireme
