#include "diagnose/explain/event_store.h"

#include <utility>

namespace trireme::diagnose {
namespace {

constexpr int64_t kBudgetBytes = int64_t{40} << 20;
constexpr size_t kNextLineBytes = 200;  // an event gets that line later
constexpr size_t kMostTallies = 100'000;
constexpr size_t kOldEventsKept = 256;

int64_t bytes_of(const Event& event) {
  return static_cast<int64_t>(sizeof event + event.quote.text.size() + event.before.text.size() +
                              event.frame.text.size() + kNextLineBytes);
}

int quota_of(Role role, const Who& who) {
  if (who.rank != kNobody) return 4;
  // The verdict counts heads by these, and they name their rank in the text.
  const bool is_census = role == Role::kExit || role == Role::kTimeout || role == Role::kSignalled;
  return is_census ? 16'384 : 64;
}

}  // namespace

bool EventStore::admits(const Match& match, const Who& who) {
  if (findings_.kept_bytes > 2 * kBudgetBytes) return false;
  // Past the budget, a flood from many ranks must still leave room for a new message.
  const bool is_scarce = findings_.kept_bytes > kBudgetBytes;
  if (tallies_.size() > kMostTallies) tallies_.clear();
  const int rank = is_scarce ? kNobody : who.rank;
  Tally& tally = tallies_[(int64_t{match.pattern} << 32) + rank];
  if (tally.steps != stream_.steps) tally = {stream_.steps, 0};
  if (tally.count >= (is_scarce ? 1 : quota_of(match.role, who))) return false;
  ++tally.count;
  return true;
}

void EventStore::add(Event&& event) {
  if (stream_.events.size() > 4 * kOldEventsKept && stream_.events.back().steps != event.steps) forget_old_events();
  findings_.kept_bytes += bytes_of(event);
  stream_.events.push_back(std::move(event));
}

// The latest step's events stay whole, since a late line of progress may be all that follows a failure.
void EventStore::forget_old_events() {
  auto last = stream_.events.end() - kOldEventsKept;
  while (last != stream_.events.begin() && (last - 1)->steps == stream_.events.back().steps) --last;
  for (auto event = stream_.events.begin(); event != last; ++event) findings_.kept_bytes -= bytes_of(*event);
  stream_.events.erase(stream_.events.begin(), last);
}

}  // namespace trireme::diagnose
