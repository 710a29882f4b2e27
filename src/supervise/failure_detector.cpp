#include "supervise/failure_detector.h"

#include <fmt/format.h>

#include <algorithm>

namespace trireme {
namespace {

using enum Finding::Kind;

bool exceeds(double seconds, double limit) { return limit > 0 && seconds > limit; }

}  // namespace

void FailureDetector::hear(int rank, const Report& report) {
  RankState& state = rank_states_[rank];
  state.heard_at = now_;
  if (const auto* hello = std::get_if<rank_report::Hello>(&report)) {
    state.hello = *hello;
    last_joined_at_ = state.moved_at = now_;
  } else if (const auto* beat = std::get_if<rank_report::Heartbeat>(&report)) {
    hear_beat(rank, *beat);
  } else if (const auto* fault = std::get_if<rank_report::Fault>(&report)) {
    find({kReported, rank, 0, fault->ending});
  } else if (const auto* conclusion = std::get_if<rank_report::Conclusion>(&report)) {
    if (!conclusion_) conclusion_ = conclusion->ending;
  } else if (const auto* crash = std::get_if<rank_report::Crash>(&report); crash != nullptr && !state.crash) {
    state.crash = crash->signal;
    state.lost = true;  // though its socket stays open while it dumps core
    find({kLost, rank});
  }
}

void FailureDetector::hear_beat(int rank, const rank_report::Heartbeat& beat) {
  RankState& state = rank_states_[rank];
  if (beat.pulse != state.beat.pulse) state.moved_at = now_;
  if (!beat.waiting_in.empty()) state.waited_at = now_;
  state.beat = beat;
  compare_calls(rank, beat.calls);
}

void FailureDetector::compare_calls(int rank, const std::vector<CallNote>& calls) {
  constexpr size_t kMostCalls = 1 << 17;
  if (calls_.size() > kMostCalls) calls_.clear();
  for (const CallNote& call : calls) {
    const auto& [other, text] = calls_.try_emplace({call.channel, call.number}, rank, call.text).first->second;
    if (text == call.text) continue;
    find({kMismatch,
          rank,
          0,
          {.cause = fmt::format("\n  call {0} on rank {1}: {2}\n  call {0} on rank {3}: {4}", call.number, other, text,
                                rank, call.text)}});
  }
}

void FailureDetector::lose(int rank) {
  rank_states_[rank].lost = rank_states_[rank].closed = true;
  find({kLost, rank});
}

bool FailureDetector::is_silent(int rank) const {
  const RankState& state = rank_states_[rank];
  return state.hello && exceeds(now_ - state.heard_at, state.beat.silence_limit / 2);
}

void FailureDetector::pass_time(double seconds) {
  now_ += seconds;
  for (int rank = 0; rank < std::ssize(rank_states_); ++rank) {
    const RankState& state = rank_states_[rank];
    const double silence = now_ - state.heard_at;
    const double idle = now_ - std::max(state.moved_at, state.waited_at);
    if (exceeds(silence, state.beat.silence_limit)) find({kSilent, rank, silence});
    if (exceeds(idle, state.beat.stall_limit) && !is_silent(rank)) find({kStalled, rank, idle});
  }
  look_for_absence();
  look_for_deadlock();
}

// Ranks start at about the same time, so one that is much later than the rest is stuck.
void FailureDetector::look_for_absence() {
  constexpr double kSlack = 5;
  constexpr double kLongestLaunch = 300;
  const auto absent = std::ranges::find_if(rank_states_, [](const RankState& state) { return !state.hello; });
  if (absent == rank_states_.end()) return;
  const auto present =
      std::ranges::find_if(rank_states_, [](const RankState& state) { return state.hello.has_value(); });
  const double limit = present == rank_states_.end() ? kLongestLaunch : present->beat.silence_limit;
  if (exceeds(now_ - last_joined_at_ - kSlack, limit))
    find({kAbsent, static_cast<int>(absent - rank_states_.begin()), now_ - last_joined_at_});
}

void FailureDetector::look_for_deadlock() {
  double idle = now_;
  double limit = 0;
  for (int rank = 0; rank < std::ssize(rank_states_); ++rank) {
    const RankState& state = rank_states_[rank];
    if (state.beat.waiting_in.empty() || is_silent(rank)) return;
    idle = std::min(idle, now_ - state.moved_at);
    limit = std::max(limit, state.beat.stall_limit);
  }
  const auto first_to_stop = std::ranges::min_element(rank_states_, {}, &RankState::moved_at);
  if (exceeds(idle, limit)) find({kDeadlock, static_cast<int>(first_to_stop - rank_states_.begin()), idle});
}

// The first finding stands, unless it was only a rank's complaint that another had gone.
void FailureDetector::find(Finding finding) {
  const bool is_consequence = finding_ && finding_->reported.cause_id == cause::kPeerLost;
  const bool is_better =
      is_consequence && finding.rank != finding_->rank && finding.reported.cause_id != cause::kPeerLost;
  // UCX aborts on finding its peer dead. The launcher kills nobody until a rank is gone, so that peer went first.
  const bool is_still_crashing = finding_ && rank_states_[finding_->rank].crash && !rank_states_[finding_->rank].closed;
  const bool went_first = is_still_crashing && finding.kind == kLost && !rank_states_[finding.rank].crash;
  if (!conclusion_ && (!finding_ || is_better || went_first)) finding_ = std::move(finding);
}

}  // namespace trireme
