#include "comm/control/meeting.h"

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
#include "comm/control/chair.h"

namespace trireme::control {
namespace {

using namespace std::chrono_literals;

// A host's addresses include some that lead nowhere from here, each of which costs a wait. `good` spares that for
// its other ranks.
std::optional<Link> try_addresses(Invitation invitation, std::chrono::seconds patience, std::set<std::string>& good) {
  std::stable_partition(invitation.addresses.begin(), invitation.addresses.end(),
                        [&](const std::string& each) { return good.contains(each); });
  for (const std::string& address : invitation.addresses) {
    if (auto link = try_address(invitation, address, patience)) {
      good.insert(address);
      return link;
    }
  }
  return std::nullopt;
}

std::string name_port(const Invitation& invitation) {
  return fmt::format("TCP port {} of {}", invitation.port, list_of(invitation.addresses, "or"));
}

// Each rank gives the Chair the invitation to a server of its own, and then dials those of the ranks below it.
class Attendance {
 public:
  Attendance(const Venue& venue, const Attendee& self)
      : venue_(venue),
        self_(self),
        door_(venue.reach, 0),
        own_chair_(self.rank == 0 ? std::make_unique<Chair>(venue, self.ranks) : nullptr),
        chair_(own_chair_ ? own_chair_->take_link() : find_chair()) {}

  std::map<int, Link> connect() {
    const double seconds_left = self_.patience > 0 ? std::max(1.0, self_.patience - seconds_since(began_)) : 0;
    chair_.send(fmt::format("{} {} {} {}", self_.rank, self_.ranks, seconds_left, door_.invitation().text()));
    std::istringstream texts(await_chair());
    std::vector<Invitation> below;
    for (std::string text; std::ssize(below) < self_.rank && std::getline(texts, text, '\t');)
      below.push_back(Invitation::parse(text));

    std::future<std::map<int, Link>> dialled = std::async(std::launch::async, [&] { return dial_all(below); });
    std::map<int, Link> links;
    while (std::ssize(links) < self_.ranks - 1) {
      for (const Server::Event& event : door_.poll(2)) {
        if (auto link = event.line ? door_.release(event.peer) : std::nullopt)
          links.emplace(std::atoi(event.line->c_str()), std::move(*link));
      }
      if (dialled.valid() && dialled.wait_for(0s) == std::future_status::ready) links.merge(dialled.get());
      hear_chair();
    }

    // A server reads ahead, so no rank may use a link until its other end has been released.
    chair_.send("connected");
    await_chair();
    return links;
  }

 private:
  Link find_chair() {
    for (auto pause = 2ms;; pause = std::min(2 * pause, 250ms)) {
      const std::vector<Invitation> invitations = venue_.invitations();
      for (const Invitation& invitation : invitations) {
        if (auto link = try_addresses(invitation, 2s, good_addresses_)) return std::move(*link);
      }
      if (self_.patience > 0 && seconds_since(began_) > self_.patience) fail_to_find_chair(invitations);
      self_.while_waiting();
      std::this_thread::sleep_for(pause);
    }
  }

  [[noreturn]] void fail_to_find_chair(const std::vector<Invitation>& invitations) const {
    const std::string problem =
        fmt::format("rank {} has not found rank 0 after {}", self_.rank, format_seconds(seconds_since(began_)));
    if (invitations.empty()) {
      throw RunError(
          "", fmt::format("{}: no address for {} is in {}", problem, venue_.launch, name_folders(venue_.folders)),
          "check that rank 0 was started; if the hosts do not share those folders, set "
          "TRIREME_MEETING_FOLDER to one that they do, or give every rank one TRIREME_SECRET");
    }
    const Invitation& tried = invitations.front();
    throw RunError("",
                   fmt::format("{}: {}", problem,
                               tried.addresses.empty() ? "no host is called " + shorten(venue_.host)
                                                       : "it does not answer on " + name_port(tried)),
                   fmt::format("check that rank 0 was started{}, and that the hosts can reach each other over TCP",
                               venue_.secret ? " with the same TRIREME_SECRET" : ""));
  }

  Link dial_rank(int rank, const Invitation& invitation) {
    for (const auto patience : {1s, 4s, 10s}) {
      if (auto link = try_addresses(invitation, patience, good_addresses_)) return std::move(*link);
    }
    throw RunError("", fmt::format("rank {} cannot reach rank {} on {}", self_.rank, rank, name_port(invitation)),
                   "read that rank's message, if it has one; let the job's hosts reach each other on all TCP ports");
  }

  std::map<int, Link> dial_all(const std::vector<Invitation>& invitations) {
    std::map<int, Link> links;
    for (int rank = static_cast<int>(invitations.size()) - 1; rank >= 0; --rank)
      links.emplace(rank, dial_rank(rank, invitations[rank])).first->second.send(std::to_string(self_.rank));
    return links;
  }

  std::optional<std::string> hear_chair() {
    constexpr const char* kRemedy =
        "read that rank's own message, and check that the launcher started each rank once; if one is only slow to "
        "start, raise train.stall_timeout";
    self_.while_waiting();
    const std::vector<std::string> lines = chair_.receive();
    if (lines.empty() && !chair_.is_open()) throw RunError("", "rank 0 left before all ranks had met", kRemedy);
    if (lines.empty()) return std::nullopt;
    if (lines.back().starts_with(Chair::kFailure)) throw RunError("", lines.back().substr(1), kRemedy);
    return lines.back();
  }

  std::string await_chair() {
    for (;; wait_for_input({chair_.descriptor()}, 100)) {
      if (std::optional<std::string> line = hear_chair()) return std::move(*line);
    }
  }

  const Venue& venue_;
  const Attendee& self_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::set<std::string> good_addresses_;
  Server door_;
  std::unique_ptr<Chair> own_chair_;
  Link chair_;
};

}  // namespace

std::map<int, Link> meet(const Venue& venue, const Attendee& self) { return Attendance(venue, self).connect(); }

}  // namespace trireme::control
