#pragma once

#include <algorithm>
#include <iterator>
#include <set>

#include "diagnose/explain/findings.h"

namespace trireme::diagnose {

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

// Those that are known.
std::set<int> ranks_of(const Events& events);

}  // namespace trireme::diagnose
