#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "diagnose/explain/findings.h"

namespace trireme::diagnose {

struct Verdict {
  std::string_view cause;
  bool is_probable = false;
  std::string note;
  Events evidence;      // the deciding one first
  std::set<int> ranks;  // where it began: one, several at once, or none that the logs name
  Events survived;
};

// The first cause of the failure in `findings`, whose events have been interpreted and their follow-ons marked.
Verdict judge(const Findings& findings);

// The steps of `judge`, each in a file of its own.

// The first of the events that are causes in themselves, known or not.
std::optional<Verdict> find_first_error(const Events& events);
// The verdict that `event` decides, with the ranks and the evidence that `events` add.
Verdict blame(const Event& event, const Events& events);
// What the pattern of who timed out, and in what, says. `events` hold at least one timeout.
Verdict judge_timeouts(const Events& events, const Findings& findings);

// By the time stamps where they can be trusted, and else by place.
bool comes_before(const Event& first, const Event& second);

template <class Test>
Events those(const Events& events, Test test) {
  Events chosen;
  std::ranges::copy_if(events, std::back_inserter(chosen), [&](const Event* event) { return test(*event); });
  return chosen;
}

// Null if none passes the test.
template <class Test>
const Event* earliest(const Events& events, Test test) {
  const Event* first = nullptr;
  for (const Event* event : events) {
    if (test(*event) && (first == nullptr || comes_before(*event, *first))) first = event;
  }
  return first;
}

inline auto with_role(Role role) {
  return [role](const Event& event) { return event.role == role; };
}

std::set<int> ranks_of(const Events& events);

}  // namespace trireme::diagnose
