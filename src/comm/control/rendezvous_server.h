#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "comm/control/rendezvous.h"
#include "comm/control/rendezvous_file.h"
#include "comm/control/server.h"

namespace trireme::control {

// Rank 0's part in a rendezvous, on a thread of its own. It has two rounds, in each of which every rank sends a line:
//
//   "RANK RANKS SECONDS TEXT", where it will wait that many seconds, or 0 for ever; all get every TEXT, between tabs
//   anything; all get an empty line
//
// In place of either answer, all may get kFailure and then what went wrong.
class RendezvousServer {
 public:
  static constexpr char kFailure = '!';

  RendezvousServer(const Rendezvous& rendezvous, int ranks);
  RendezvousServer(const RendezvousServer&) = delete;
  RendezvousServer& operator=(const RendezvousServer&) = delete;
  ~RendezvousServer();

  // Rank 0's own connection; once.
  Link take_link() { return std::move(own_link_); }

 private:
  using Clock = std::chrono::steady_clock;

  void serve();
  // These return what went wrong, if anything did.
  std::optional<std::string> hear_everyone(const char* what_the_rest_has_not);
  std::optional<std::string> hear(const Server::Event& event);

  Server server_;
  Link own_link_;
  std::optional<RendezvousFile> file_;
  std::map<int, int> rank_of_peer_;
  std::vector<std::optional<std::string>> lines_;  // of this round, by rank
  Clock::time_point began_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace trireme::control
