#pragma once

#include "diagnose/explain/findings.h"

namespace trireme::diagnose {

// The events, sorted by whether the run outlived them.
struct Survival {
  Events last;      // no step came after these
  Events late;      // some did, but probably from a buffer, or from another log that was appended
  Events survived;  // errors that the run left behind
  Events streaks;   // messages that kept coming until the end
  bool has_finished = false;
};

Survival sort_by_survival(const Findings& findings);

}  // namespace trireme::diagnose
