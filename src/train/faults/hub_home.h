#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "comm/control/server.h"
#include "train/faults/ending.h"

namespace trireme {

class Hub;

using ShowEnding = std::function<void(const Ending&)>;

// Runs `action` on a thread of its own, and waits for it for a second at most.
void run_briefly(std::function<void()> action);
// Calls `show`, but does not wait long for it: stderr may be a pipe that nobody reads.
void show_briefly(const ShowEnding& show, const Ending& ending);

// Where a rank keeps a Hub: on a thread. But MPICH's launcher kills every rank the moment one dies, so under it the
// hub has a process of its own, which lives to give the verdict.
class HubHome {
 public:
  HubHome(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show);
  HubHome(const HubHome&) = delete;
  HubHome& operator=(const HubHome&) = delete;
  ~HubHome();

  const std::string& invitation() const { return invitation_; }
  // This rank's own connection; once.
  control::Link take_link() { return std::move(*link_); }

 private:
  void start_process(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show);

  std::string invitation_;
  std::optional<control::Link> link_;
  std::unique_ptr<Hub> hub_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
  int process_ = 0;
};

}  // namespace trireme
