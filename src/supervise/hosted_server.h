#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "comm/control/server.h"
#include "supervise/ending.h"

namespace trireme {

class WatchdogServer;

using ShowEnding = std::function<void(const Ending&)>;

// Runs `action` on a thread of its own, and waits for it for a second at most.
void run_briefly(std::function<void()> action);
// Calls `show`, but does not wait long for it: stderr may be a pipe that nobody reads.
void show_briefly(const ShowEnding& show, const Ending& ending);

// Where a rank keeps a WatchdogServer: on a thread. But MPICH's launcher kills every rank the moment one dies, so under
// it the server has a process of its own, which lives to give the verdict.
class HostedServer {
 public:
  HostedServer(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show);
  HostedServer(const HostedServer&) = delete;
  HostedServer& operator=(const HostedServer&) = delete;
  ~HostedServer();

  const std::string& endpoint() const { return endpoint_; }
  // This rank's own connection; once.
  control::Link take_link() { return std::move(*link_); }

 private:
  void start_process(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show);

  std::string endpoint_;
  std::optional<control::Link> link_;
  std::unique_ptr<WatchdogServer> server_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
  int process_ = 0;
};

}  // namespace trireme
