#include "diagnose/explain/event_selection.h"

#include <cstdlib>
#include <tuple>

#include "diagnose/explain/time_stamps.h"

namespace trireme::diagnose {
namespace {

// No buffer holds a line back for longer, so within one stream a larger gap is another time zone.
constexpr int kLongestDelay = 25 * 60;

// Between logs with no times to compare, the message that says more is taken as the earlier.
int weakness_of(const Event& event) {
  if (event.is_known()) return 0;
  if (event.is_raised()) return 1;
  if (event.is_death || event.role == Role::kStopFromOutside) return 2;
  return event.needs_all_alive() ? 3 : (event.role == Role::kSymptom ? 4 : 5);
}

}  // namespace

bool comes_before(const Event& first, const Event& second) {
  const bool is_same_stream = first.stream == second.stream;
  const int seconds = seconds_between(first.quote.text, second.quote.text).value_or(0);
  if (std::abs(seconds) > 1 && (!is_same_stream || std::abs(seconds) < kLongestDelay)) return seconds > 0;
  if (is_same_stream) return first.position < second.position;
  return std::tuple(weakness_of(first), first.stream) < std::tuple(weakness_of(second), second.stream);
}

std::set<int> ranks_of(const Events& events) {
  std::set<int> ranks;
  for (const Event* event : events) ranks.insert(event->who.rank);
  ranks.erase(kNobody);
  return ranks;
}

}  // namespace trireme::diagnose
