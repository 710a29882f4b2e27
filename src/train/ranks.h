#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/machine.h"
#include "comm/collectives.h"
#include "comm/mpi/mpi_library.h"
#include "job/job_file.h"
#include "train/faults/watchdog.h"

namespace trireme {

const char* version();

// This process among those of its job.
class Ranks {
 public:
  // Joins the launcher's ranks if there is a launcher, and takes a share of the host's cores. Alone, it touches
  // no MPI. `asked` is --ranks, or 0.
  Ranks(int asked, Watchdog& watchdog);

  Watchdog& watchdog() const { return watchdog_; }
  void now(Activity activity) const { watchdog_.vitals().now(activity); }
  Collectives& world() const { return *world_; }
  int rank() const { return world_->rank(); }
  int size() const { return world_->size(); }
  bool leads() const { return rank() == 0; }
  int most_on_a_host() const { return most_on_a_host_; }
  const std::string& host_of(int rank) const { return hosts_[rank]; }
  std::string description() const;  // "4 ranks on 2 hosts over Open MPI 4.1"

  // Runs `action`, which must not communicate, and gives all ranks the failure of the lowest on which it failed.
  std::optional<Ending> first_failure(const std::function<void()>& action) const {
    return share_failure(action, false);
  }
  // The same, but all throw it as a SharedError.
  void together(const std::function<void()>& action) const;
  // The same, but only rank 0 runs it.
  void on_leader(const std::function<void()>& action) const;
  // The same, and all get its result.
  std::string from_leader(const std::function<std::string()>& action) const;
  // Throws a SharedError that names a rank whose facts differ from those of most others, and the fact.
  void agree(const std::vector<Setting>& facts) const;
  // The tightest limit of any rank.
  MemoryLimit least_memory() const;

  // Leaves in order, together with all others.
  void finish();

 private:
  void share_cores();
  std::optional<Ending> share_failure(const std::function<void()>& action, bool for_all) const;

  Watchdog& watchdog_;
  std::string library_;
  std::unique_ptr<MpiTransport> mpi_;
  std::unique_ptr<Collectives> world_;
  std::vector<std::string> hosts_;
  int most_on_a_host_ = 1;
};

}  // namespace trireme
