#include "comm/control/rendezvous_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <set>
#include <sstream>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/wording.h"
#include "comm/control/rendezvous_server.h"

namespace trireme::control {
namespace {

using namespace std::chrono_literals;

// A host's addresses include some that lead nowhere from here, each of which costs a wait. `good` spares that for
// its other ranks.
std::optional<Link> try_addresses(Endpoint endpoint, std::chrono::seconds patience, std::set<std::string>& good) {
  std::stable_partition(endpoint.addresses.begin(), endpoint.addresses.end(),
                        [&](const std::string& each) { return good.contains(each); });
  for (const std::string& address : endpoint.addresses) {
    if (auto link = try_address(endpoint, address, patience)) {
      good.insert(address);
      return link;
    }
  }
  return std::nullopt;
}

std::string name_port(const Endpoint& endpoint) {
  return fmt::format("TCP port {} of {}", endpoint.port, list_of(endpoint.addresses, "or"));
}

// Each rank gives the RendezvousServer the endpoint of a server of its own, and then dials those of the ranks below it.
class RendezvousClient {
 public:
  RendezvousClient(const Rendezvous& rendezvous, const ClientOptions& self)
      : rendezvous_(rendezvous),
        self_(self),
        listener_(rendezvous.reach, 0),
        own_server_(self.rank == 0 ? std::make_unique<RendezvousServer>(rendezvous, self.ranks) : nullptr),
        server_(own_server_ ? own_server_->take_link() : find_server()) {}

  std::map<int, Link> connect() {
    const double seconds_left = self_.patience > 0 ? std::max(1.0, self_.patience - seconds_since(began_)) : 0;
    server_.send(fmt::format("{} {} {} {}", self_.rank, self_.ranks, seconds_left, listener_.endpoint().text()));
    std::istringstream texts(await_server());
    std::vector<Endpoint> below;
    for (std::string text; std::ssize(below) < self_.rank && std::getline(texts, text, '\t');)
      below.push_back(Endpoint::parse(text));

    std::future<std::map<int, Link>> dialled = std::async(std::launch::async, [&] { return dial_all(below); });
    std::map<int, Link> links;
    while (std::ssize(links) < self_.ranks - 1) {
      for (const Server::Event& event : listener_.poll(2)) {
        if (auto link = event.line ? listener_.release(event.peer) : std::nullopt)
          links.emplace(std::atoi(event.line->c_str()), std::move(*link));
      }
      if (dialled.valid() && dialled.wait_for(0s) == std::future_status::ready) links.merge(dialled.get());
      hear_server();
    }

    // A server reads ahead, so no rank may use a link until its other end has been released.
    server_.send("connected");
    await_server();
    return links;
  }

 private:
  Link find_server() {
    for (auto pause = 2ms;; pause = std::min(2 * pause, 250ms)) {
      const std::vector<Endpoint> endpoints = rendezvous_.endpoints();
      for (const Endpoint& endpoint : endpoints) {
        if (auto link = try_addresses(endpoint, 2s, good_addresses_)) return std::move(*link);
      }
      if (self_.patience > 0 && seconds_since(began_) > self_.patience) fail_to_find_server(endpoints);
      self_.while_waiting();
      std::this_thread::sleep_for(pause);
    }
  }

  [[noreturn]] void fail_to_find_server(const std::vector<Endpoint>& endpoints) const {
    const std::string problem =
        fmt::format("rank {} has not found rank 0 after {}", self_.rank, format_seconds(seconds_since(began_)));
    if (endpoints.empty()) {
      throw RunError(
          "",
          fmt::format("{}: no address for {} is in {}", problem, rendezvous_.launch, name_folders(rendezvous_.folders)),
          "check that rank 0 was started; if the hosts do not share those folders, set "
          "TRIREME_MEETING_FOLDER to one that they do, or give every rank one TRIREME_SECRET");
    }
    const Endpoint& tried = endpoints.front();
    throw RunError("",
                   fmt::format("{}: {}", problem,
                               tried.addresses.empty() ? "no host is called " + shorten(rendezvous_.host)
                                                       : "it does not answer on " + name_port(tried)),
                   fmt::format("check that rank 0 was started{}, and that the hosts can reach each other over TCP",
                               rendezvous_.secret ? " with the same TRIREME_SECRET" : ""));
  }

  Link dial_rank(int rank, const Endpoint& endpoint) {
    for (const auto patience : {1s, 4s, 10s}) {
      if (auto link = try_addresses(endpoint, patience, good_addresses_)) return std::move(*link);
    }
    throw RunError("", fmt::format("rank {} cannot reach rank {} on {}", self_.rank, rank, name_port(endpoint)),
                   "read that rank's message, if it has one; let the job's hosts reach each other on all TCP ports");
  }

  std::map<int, Link> dial_all(const std::vector<Endpoint>& endpoints) {
    std::map<int, Link> links;
    for (int rank = static_cast<int>(endpoints.size()) - 1; rank >= 0; --rank)
      links.emplace(rank, dial_rank(rank, endpoints[rank])).first->second.send(std::to_string(self_.rank));
    return links;
  }

  std::optional<std::string> hear_server() {
    constexpr const char* kRemedy =
        "read that rank's own message, and check that the launcher started each rank once; if one is only slow to "
        "start, raise train.stall_timeout";
    self_.while_waiting();
    const std::vector<std::string> lines = server_.receive();
    if (lines.empty() && !server_.is_open()) throw RunError("", "rank 0 left before all ranks had met", kRemedy);
    if (lines.empty()) return std::nullopt;
    if (lines.back().starts_with(RendezvousServer::kFailure)) throw RunError("", lines.back().substr(1), kRemedy);
    return lines.back();
  }

  std::string await_server() {
    for (;; wait_for_input({server_.descriptor()}, 100)) {
      if (std::optional<std::string> line = hear_server()) return std::move(*line);
    }
  }

  const Rendezvous& rendezvous_;
  const ClientOptions& self_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::set<std::string> good_addresses_;
  Server listener_;
  std::unique_ptr<RendezvousServer> own_server_;
  Link server_;
};

}  // namespace

std::map<int, Link> connect_ranks(const Rendezvous& rendezvous, const ClientOptions& self) {
  return RendezvousClient(rendezvous, self).connect();
}

}  // namespace trireme::control
