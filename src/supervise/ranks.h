#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/machine.h"
#include "comm/collectives.h"
#include "comm/launcher.h"
#include "comm/transport.h"
#include "job/job_file.h"
#include "supervise/watchdog.h"

namespace trireme {

const char* version();

// This process among those of its job.
class Ranks {
 public:
  struct Options {
    int asked = 0;  // --ranks, or 0
    bool for_gpus = false;
    fs::path output;  // near which the ranks of several hosts may leave each other word
  };

  // Joins the launcher's ranks if there is a launcher, and takes a share of the host's cores. Alone, it touches
  // no MPI.
  Ranks(const Options& options, Watchdog& watchdog);

  Watchdog& watchdog() const { return watchdog_; }
  void now(Activity activity) const { watchdog_.vitals().now(activity); }
  // For texts, and tensors in the hosts' memory.
  Collectives& world() const { return *world_; }
  int rank() const { return world_->rank(); }
  int size() const { return world_->size(); }
  bool leads() const { return rank() == 0; }
  int most_on_a_host() const { return most_on_a_host_; }
  const std::string& host_of(int rank) const { return hosts_[rank]; }
  const std::string& library() const { return library_; }  // "Open MPI 4.1" or "TCP"; empty for one rank
  std::string description(const std::string& over) const;  // "4 ranks on 2 hosts over Open MPI 4.1"

  // All ranks at once: each takes its share of cores anew, from among `processors` as far as it may use them.
  void move_near(std::span<const int> processors) const;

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
  void join(const Launcher& launcher, const Options& options);
  void share_cores() const;
  std::optional<Ending> share_failure(const std::function<void()>& action, bool for_all) const;

  Watchdog& watchdog_;
  std::string library_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Collectives> world_;
  std::vector<std::string> hosts_;
  int most_on_a_host_ = 1;
  std::vector<int> given_processors_;  // by the launcher
};

}  // namespace trireme
