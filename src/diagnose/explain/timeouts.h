#pragma once

#include "diagnose/explain/verdict.h"

namespace trireme::diagnose {

// What the pattern of who timed out, and in what, says. `events` hold at least one timeout.
Verdict judge_timeouts(const Events& events, const Findings& findings);

}  // namespace trireme::diagnose
