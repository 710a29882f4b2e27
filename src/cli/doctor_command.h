#pragma once

#include <string>

#include "base/error.h"
#include "cli/arguments.h"

namespace trireme {

class Ranks;

struct DoctorResult {
  std::string text;  // for stdout
  bool passed;
};

// All ranks call it, and all get the same result. One rank alone will do.
DoctorResult examine_ranks(const Arguments& arguments, const Ranks& ranks);

// For a process that could not join or start its ranks.
DoctorResult examine_alone(const Arguments& arguments, const Error& why_not_joined);

}  // namespace trireme
