#pragma once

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

}  // namespace trireme::diagnose
