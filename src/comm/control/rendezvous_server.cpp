#include "comm/control/rendezvous_server.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/clock.h"
#include "base/wording.h"

namespace trireme::control {

RendezvousServer::RendezvousServer(const Rendezvous& rendezvous, int ranks)
    : server_(rendezvous.reach, rendezvous.port, rendezvous.secret),
      own_link_(server_.connect_directly()),
      lines_(ranks) {
  if (!rendezvous.secret) file_.emplace(rendezvous.folders, rendezvous.launch, server_.endpoint());
  thread_ = std::thread([this] { serve(); });
}

RendezvousServer::~RendezvousServer() {
  stopping_ = true;
  thread_.join();
}

void RendezvousServer::serve() {
  std::optional<std::string> failure = hear_everyone("joined the rendezvous");
  file_.reset();
  if (!failure) {
    std::string texts;
    for (std::optional<std::string>& line : lines_) texts += *std::exchange(line, std::nullopt) + "\t";
    server_.send_to_all(texts);
    failure = hear_everyone("connected to all the others");
  }
  server_.send_to_all(failure ? kFailure + *failure : "");
}

std::optional<std::string> RendezvousServer::hear_everyone(const char* what_the_rest_has_not) {
  while (!stopping_ && Clock::now() < deadline_) {
    for (const Server::Event& event : server_.poll(50)) {
      if (auto failure = hear(event)) return failure;
    }
    if (std::ranges::all_of(lines_, [](const auto& line) { return line.has_value(); })) return std::nullopt;
  }
  if (stopping_) return "rank 0 left before all ranks had met";
  std::vector<std::string> late;
  for (size_t rank = 0; rank < lines_.size(); ++rank) {
    if (!lines_[rank]) late.push_back(std::to_string(rank));
  }
  return fmt::format("rank{} {} of {} {} not {} after {}", late.size() > 1 ? "s" : "", list_of(late, "and", 8),
                     lines_.size(), late.size() > 1 ? "have" : "has", what_the_rest_has_not,
                     format_seconds(seconds_since(began_)));
}

std::optional<std::string> RendezvousServer::hear(const Server::Event& event) {
  if (const auto known = rank_of_peer_.find(event.peer); known != rank_of_peer_.end()) {
    if (!event.line) return fmt::format("rank {} left before all ranks had met", known->second);
    lines_[known->second] = event.line;
    return std::nullopt;
  }
  if (!event.line) return std::nullopt;  // it lost patience as it dialled, and will try again

  int rank = -1;
  int ranks = 0;
  double seconds = 0;
  std::string text;
  std::istringstream words(*event.line);
  std::getline(words >> rank >> ranks >> seconds >> std::ws, text);
  if (ranks != std::ssize(lines_) || rank < 0 || rank >= ranks)
    return fmt::format("a process came as rank {} of {}, but rank 0 is one of {}", rank, ranks, lines_.size());
  if (std::ranges::any_of(rank_of_peer_, [&](const auto& peer) { return peer.second == rank; }))
    return fmt::format("two processes came as rank {}", rank);
  rank_of_peer_[event.peer] = rank;
  lines_[rank] = text;
  if (seconds > 0)
    deadline_ = std::min(deadline_, Clock::now() + std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000)));
  return std::nullopt;
}

}  // namespace trireme::control
