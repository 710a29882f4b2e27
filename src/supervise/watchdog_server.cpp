#include "supervise/watchdog_server.h"

#include <utility>

#include "supervise/run_status.h"
#include "supervise/verdict.h"

namespace trireme {

WatchdogServer::WatchdogServer(int ranks, control::Server::Reach reach, std::optional<int> own_rank,
                               bool outlives_its_rank)
    : listener_(reach), detector_(ranks), own_rank_(own_rank), outlives_its_rank_(outlives_its_rank) {}

void WatchdogServer::hear(const control::Server::Event& event) {
  if (!event.line) {
    if (const auto known = rank_of_peer_.extract(event.peer)) detector_.lose(known.mapped());
    return;
  }
  const std::optional<Report> report = decode_report(*event.line);
  if (!report) return;
  if (const auto* folder = std::get_if<rank_report::Folder>(&*report)) folder_ = *folder;
  const auto* hello = std::get_if<rank_report::Hello>(&*report);
  if (hello != nullptr && hello->rank >= 0 && hello->rank < std::ssize(detector_.rank_states()))
    rank_of_peer_[event.peer] = hello->rank;
  if (const auto known = rank_of_peer_.find(event.peer); known != rank_of_peer_.end())
    detector_.hear(known->second, *report);
}

std::optional<Ending> WatchdogServer::poll() {
  const std::vector<control::Server::Event> events = listener_.poll(50);
  for (const control::Server::Event& event : events) hear(event);
  const double seconds = clock_.lap();
  // A launcher that suspends its job does not know of a server outside it, which must stop its own clock.
  all_silent_for_ = events.empty() ? all_silent_for_ + seconds : 0;
  if (!outlives_its_rank_ || all_silent_for_ < 0.5) detector_.pass_time(seconds);
  if ((unheard_for_ += seconds) > 1) {
    unheard_for_ = 0;
    listener_.send_to_all(Order().encode());
  }
  if (detector_.conclusion() || !is_in_charge()) return std::nullopt;

  if (!detector_.finding()) {
    if (const std::optional<Ending> killed = has_folder() ? verdict_if_killed_now(detector_) : std::nullopt) {
      if (!signalled_for_ && own_rank_ == 0 && !outlives_its_rank_) note_provisionally(*killed);
      signalled_for_ = signalled_for_.value_or(-seconds) + seconds;
    }
    return std::nullopt;
  }
  if (!deliberated_for_) {
    deliberated_for_ = -seconds;
    listener_.send_to_all(Order{.doomed = true}.encode());
    // The launcher may kill this rank before the verdict.
    if (own_rank_ && !outlives_its_rank_ && detector_.finding()->kind == Finding::Kind::kLost)
      note_provisionally(verdict_of(detector_, own_rank_));
  }
  if ((*deliberated_for_ += seconds) < seconds_to_deliberate()) return std::nullopt;
  return verdict_of(detector_, own_rank_);
}

std::optional<Ending> WatchdogServer::take_acknowledgement() {
  if (signalled_for_ < 0.4 || detector_.conclusion() || std::exchange(acknowledged_, true)) return std::nullopt;
  return Ending{ExitStatus::kStopped, "", "stopping as soon as this update is saved",
                "a second Ctrl-C stops without saving"};
}

bool WatchdogServer::is_in_charge() const {
  if (own_rank_.value_or(0) == 0) return true;
  return detector_.rank_states()[0].lost ? !outlives_its_rank_ : detector_.is_silent(0);
}

double WatchdogServer::seconds_to_deliberate() const {
  const Finding& finding = *detector_.finding();
  // A large process takes seconds to die, and its peers may notice before its sockets close.
  if (finding.reported.cause_id == cause::kPeerLost) return 4;
  // Rank 0 may be alive beyond a broken network, and then its verdict goes first.
  if (own_rank_ > 0 && finding.kind == Finding::Kind::kSilent) return 2;
  return finding.kind == Finding::Kind::kReported ? 0 : 0.3;
}

void WatchdogServer::note_provisionally(const Ending& verdict) const {
  if (folder_)
    record_verdict(folder_->path, verdict, updates_done(detector_), folder_->details, Standing::kProvisional);
}

void WatchdogServer::record(const Ending& verdict) const {
  const bool defers = own_rank_ > 0 && !detector_.rank_states()[0].lost;
  if (folder_ && (folder_->is_claimed || !is_refusal(verdict)))
    record_verdict(folder_->path, verdict, updates_done(detector_), folder_->details,
                   defers ? Standing::kIfNoOther : Standing::kFinal);
}

void WatchdogServer::dismiss(const Ending& verdict) {
  Order order{.doomed = true, .verdict = verdict};
  for (int rank = 0; rank < std::ssize(detector_.rank_states()); ++rank) {
    if (detector_.is_silent(rank)) order.frozen.push_back(detector_.rank_states()[rank].hello->process);
  }
  listener_.send_to_all(order.encode());
}

}  // namespace trireme
