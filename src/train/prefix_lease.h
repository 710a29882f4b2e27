#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "store/storage.h"
#include "supervise/lease.h"

namespace trireme {

// One run's hold on a prefix in S3: an object that names its owner, and that a thread keeps changing. It needs no
// conditional write, which not every server has. So two runs that start at once may both take it, and then one finds
// it taken over. Only another owner's name counts as a loss: a renewal that fails is tried again.
class PrefixLease {
 public:
  static constexpr Lease::Terms kTerms{std::chrono::seconds(5), std::chrono::seconds(30)};

  // As for Lease. A store that does not answer is a RunError.
  PrefixLease(std::unique_ptr<Storage> storage, const std::string& place, std::function<void()> on_loss,
              const Lease::Terms& terms = kTerms);
  PrefixLease(const PrefixLease&) = delete;
  PrefixLease& operator=(const PrefixLease&) = delete;
  // Waits only a moment for a store that does not answer.
  ~PrefixLease();

  // Asks the store.
  bool is_held() const;

 private:
  struct Holding;

  std::shared_ptr<Holding> holding_;  // the thread's too, which may outlive this
  std::future<void> ended_;
};

}  // namespace trireme
