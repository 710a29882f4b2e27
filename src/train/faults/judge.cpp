#include "train/faults/judge.h"

#include <fmt/format.h>

#include <algorithm>

namespace trireme {
namespace {

using enum Finding::Kind;

bool exceeds(double seconds, double limit) { return limit > 0 && seconds > limit; }

}  // namespace

void Judge::hear(int rank, const Report& report) {
  Witness& witness = witnesses_[rank];
  witness.heard_at = now_;
  if (const auto* hello = std::get_if<rank_report::Hello>(&report)) {
    witness.hello = *hello;
    last_joined_at_ = witness.moved_at = now_;
  } else if (const auto* beat = std::get_if<rank_report::Heartbeat>(&report)) {
    hear_beat(rank, *beat);
  } else if (const auto* fault = std::get_if<rank_report::Fault>(&report)) {
    find({kReported, rank, 0, fault->ending});
  } else if (const auto* conclusion = std::get_if<rank_report::Conclusion>(&report)) {
    if (!conclusion_) conclusion_ = conclusion->ending;
  } else if (const auto* crash = std::get_if<rank_report::Crash>(&report); crash != nullptr && !witness.crash) {
    witness.crash = crash->signal;
    witness.lost = true;  // though its socket stays open while it dumps core
    find({kLost, rank});
  }
}

void Judge::hear_beat(int rank, const rank_report::Heartbeat& beat) {
  Witness& witness = witnesses_[rank];
  if (beat.pulse != witness.beat.pulse) witness.moved_at = now_;
  if (!beat.waiting_in.empty()) witness.waited_at = now_;
  witness.beat = beat;
  compare_calls(rank, beat.calls);
}

void Judge::compare_calls(int rank, const std::vector<CallNote>& calls) {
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

void Judge::lose(int rank) {
  witnesses_[rank].lost = witnesses_[rank].closed = true;
  find({kLost, rank});
}

bool Judge::is_silent(int rank) const {
  const Witness& witness = witnesses_[rank];
  return witness.hello && exceeds(now_ - witness.heard_at, witness.beat.silence_limit / 2);
}

void Judge::pass_time(double seconds) {
  now_ += seconds;
  for (int rank = 0; rank < std::ssize(witnesses_); ++rank) {
    const Witness& witness = witnesses_[rank];
    const double silence = now_ - witness.heard_at;
    const double idle = now_ - std::max(witness.moved_at, witness.waited_at);
    if (exceeds(silence, witness.beat.silence_limit)) find({kSilent, rank, silence});
    if (exceeds(idle, witness.beat.stall_limit) && !is_silent(rank)) find({kStalled, rank, idle});
  }
  look_for_absence();
  look_for_deadlock();
}

// Ranks start at about the same time, so one that is much later than the rest is stuck.
void Judge::look_for_absence() {
  constexpr double kSlack = 5;
  constexpr double kLongestLaunch = 300;
  const auto absent = std::ranges::find_if(witnesses_, [](const Witness& witness) { return !witness.hello; });
  if (absent == witnesses_.end()) return;
  const auto present =
      std::ranges::find_if(witnesses_, [](const Witness& witness) { return witness.hello.has_value(); });
  const double limit = present == witnesses_.end() ? kLongestLaunch : present->beat.silence_limit;
  if (exceeds(now_ - last_joined_at_ - kSlack, limit))
    find({kAbsent, static_cast<int>(absent - witnesses_.begin()), now_ - last_joined_at_});
}

void Judge::look_for_deadlock() {
  double idle = now_;
  double limit = 0;
  for (int rank = 0; rank < std::ssize(witnesses_); ++rank) {
    const Witness& witness = witnesses_[rank];
    if (witness.beat.waiting_in.empty() || is_silent(rank)) return;
    idle = std::min(idle, now_ - witness.moved_at);
    limit = std::max(limit, witness.beat.stall_limit);
  }
  const auto first_to_stop = std::ranges::min_element(witnesses_, {}, &Witness::moved_at);
  if (exceeds(idle, limit)) find({kDeadlock, static_cast<int>(first_to_stop - witnesses_.begin()), idle});
}

// The first finding stands, unless it was only a rank's complaint that another had gone.
void Judge::find(Finding finding) {
  const bool is_consequence = finding_ && finding_->reported.cause_id == cause::kPeerLost;
  const bool is_better =
      is_consequence && finding.rank != finding_->rank && finding.reported.cause_id != cause::kPeerLost;
  // UCX aborts on finding its peer dead. The launcher kills nobody until a rank is gone, so that peer went first.
  const bool is_still_crashing = finding_ && witnesses_[finding_->rank].crash && !witnesses_[finding_->rank].closed;
  const bool went_first = is_still_crashing && finding.kind == kLost && !witnesses_[finding.rank].crash;
  if (!conclusion_ && (!finding_ || is_better || went_first)) finding_ = std::move(finding);
}

}  // namespace trireme
