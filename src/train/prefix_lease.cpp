#include "train/prefix_lease.h"

#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/process.h"
#include "base/wording.h"
#include "store/errand.h"

namespace trireme {
namespace {

// In a folder of its own, so that it can be listed without the checkpoints.
constexpr const char* kFolder = ".trireme-lease";
constexpr const char* kFile = ".trireme-lease/owner";

// "PROCESS HOST RENEWALS", or empty if nobody holds it.
std::string read_lease(const Storage& storage) {
  for (const StoredFile& file : storage.list(kFolder)) {
    if (file.name == kFile) return storage.read_all(file);
  }
  return "";
}

void wait_until_free(const Storage& storage, const std::string& place, const Lease::Terms& terms) {
  const std::string first = read_lease(storage);
  const auto start = std::chrono::steady_clock::now();
  bool has_said_so = false;
  for (std::string text = first; !text.empty(); text = read_lease(storage)) {
    std::string process;
    std::string host;
    std::istringstream(text) >> process >> host;
    const ProcessId owner = ProcessId::parse(process);
    const ProcessId::State state = owner.state();
    const bool is_elsewhere = state == ProcessId::State::kElsewhere;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (state == ProcessId::State::kGone || process == ProcessId::of_self().text()) return;

    const std::string who = fmt::format("process {} on {}", owner.pid, shorten(host));
    // An owner on this host gets a moment, since it may have just been killed.
    if (is_elsewhere ? text != first : waited > terms.renewal / 5) {
      throw InputError(place, fmt::format("{} is in use by a run that is still going ({})", storage.location(""), who),
                       "wait for it, stop it, or choose another prefix");
    }
    if (waited > terms.expiry) return;
    if (is_elsewhere && !std::exchange(has_said_so, true))
      log::info("{} was held by {}; waiting for its lease to expire", storage.location(""), who);
    std::this_thread::sleep_for(terms.renewal / 10);
  }
}

}  // namespace

struct PrefixLease::Holding {
  std::unique_ptr<Storage> storage;
  std::function<void()> on_loss;
  std::string owner = fmt::format("{} {} ", ProcessId::of_self().text(), host_name());
  int64_t renewals = 0;

  std::mutex mutex;
  std::condition_variable wake;
  bool released = false;

  // Of one length, so that a reader who has listed it still finds as many bytes.
  void write() { storage->write(kFile, fmt::format("{}{:012}", owner, renewals++)); }

  bool is_taken_over() const {
    const std::string text = read_lease(*storage);
    return !text.empty() && !text.starts_with(owner);
  }

  void keep(std::chrono::milliseconds renewal) {
    is_errand_thread = true;
    for (bool is_last = false; !is_last;) {
      std::unique_lock lock(mutex);
      is_last = wake.wait_for(lock, renewal, [&] { return released; });
      lock.unlock();
      try {
        if (is_taken_over()) {
          lock.lock();
          if (!released) on_loss();
          return;
        }
        is_last ? storage->remove(kFile) : write();
      } catch (const Error&) {
        // An outage is the saves' to report.
      }
    }
  }
};

PrefixLease::PrefixLease(std::unique_ptr<Storage> storage, const std::string& place, std::function<void()> on_loss,
                         const Lease::Terms& terms)
    : holding_(std::make_shared<Holding>()) {
  holding_->storage = std::move(storage);
  holding_->on_loss = std::move(on_loss);
  wait_until_free(*holding_->storage, place, terms);
  holding_->write();
  std::packaged_task<void()> task([holding = holding_, renewal = terms.renewal] { holding->keep(renewal); });
  ended_ = task.get_future();
  std::thread(std::move(task)).detach();
}

PrefixLease::~PrefixLease() {
  {
    const std::scoped_lock lock(holding_->mutex);
    holding_->released = true;
  }
  holding_->wake.notify_one();
  ended_.wait_for(std::chrono::seconds(2));
}

bool PrefixLease::is_held() const {
  try {
    return !holding_->is_taken_over();
  } catch (const Error&) {
    return true;
  }
}

}  // namespace trireme
