#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/machine.h"
#include "comm/collectives.h"
#include "comm/mpi/mpi_library.h"
#include "job/job_file.h"

namespace trireme {

const char* version();

// An error that all ranks throw at the same point, so that rank 0 can report it once and all can leave in order.
struct SharedError : Error {
  SharedError(const Error& error, int first_rank) : Error(error), rank(first_rank) {}
  int rank;
};

// Any exception as an Error.
Error as_error(const std::exception& exception);

// This process among those of its job.
class Ranks {
 public:
  // Joins the launcher's ranks if there is a launcher, and takes a share of the host's cores. Alone, it touches
  // no MPI. `asked` is --ranks, or 0.
  explicit Ranks(int asked = 0);

  Collectives& world() const { return *world_; }
  int rank() const { return world_->rank(); }
  int size() const { return world_->size(); }
  bool leads() const { return rank() == 0; }
  int most_on_a_host() const { return most_on_a_host_; }
  std::string description() const;  // "4 ranks on 2 hosts over Open MPI 4.1"

  // Runs `action`, which must not communicate. If it fails on any rank, all throw the lowest one's SharedError.
  void together(const std::function<void()>& action) const { share_failure(action, false); }
  // The same, but only rank 0 runs it.
  void on_leader(const std::function<void()>& action) const {
    share_failure(
        leads() ? action : [] {}, true);
  }
  // Throws a SharedError that names a rank whose facts differ from those of most others, and the fact.
  void agree(const std::vector<Setting>& facts) const;
  // The tightest limit of any rank.
  MemoryLimit least_memory() const;

  // Leaves in order, together with all others; or else ends them all.
  void finish();
  void abort(ExitStatus status);

 private:
  void share_cores();
  void share_failure(const std::function<void()>& action, bool for_all) const;

  std::string library_;
  std::unique_ptr<MpiTransport> mpi_;
  std::unique_ptr<Collectives> world_;
  std::vector<std::string> hosts_;
  int most_on_a_host_ = 1;
};

}  // namespace trireme
