#pragma once

#include <map>
#include <optional>

#include "comm/control/server.h"
#include "supervise/awake_clock.h"
#include "supervise/failure_detector.h"

namespace trireme {

// Where the ranks' watchdogs report: a FailureDetector behind a Control server. The supervisor is one. Under another
// launcher, rank 0 has one in a HostedServer, and so has a deputy, which speaks only if rank 0's cannot.
class WatchdogServer {
 public:
  // `own_rank` is none for the supervisor. A server that `outlives_its_rank` has a process of its own.
  WatchdogServer(int ranks, control::Server::Reach reach, std::optional<int> own_rank, bool outlives_its_rank = false);

  control::Server& listener() { return listener_; }
  const FailureDetector& detector() const { return detector_; }
  bool has_folder() const { return folder_ && folder_->is_claimed; }

  // Listens for a moment. Returns the verdict once there is a fault and the ranks have had time to say where they are.
  std::optional<Ending> poll();
  // Once, if a request to stop is taking long enough for the user to wonder.
  std::optional<Ending> take_acknowledgement();
  // Writes status.json, if the run got as far as having one. Not even a disk that hangs holds it up for long.
  void record(const Ending& verdict) const;
  // Tells every rank to exit.
  void dismiss(const Ending& verdict);

 private:
  void hear(const control::Server::Event& event);
  bool is_in_charge() const;
  double seconds_to_deliberate() const;
  void note_provisionally(const Ending& verdict) const;

  control::Server listener_;
  FailureDetector detector_;
  std::optional<int> own_rank_;
  bool outlives_its_rank_;
  std::map<int, int> rank_of_peer_;
  std::optional<rank_report::Folder> folder_;
  AwakeClock clock_;
  double unheard_for_ = 0;
  double all_silent_for_ = 0;
  std::optional<double> deliberated_for_;
  std::optional<double> signalled_for_;
  bool acknowledged_ = false;
};

}  // namespace trireme
