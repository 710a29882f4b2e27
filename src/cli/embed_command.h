#pragma once

#include <string>

#include "cli/arguments.h"
#include "cli/console.h"
#include "supervise/ranks.h"

namespace trireme {

// All ranks call it. Returns what goes to stdout.
std::string embed_rows(const Arguments& arguments, const Job& job, const Ranks& ranks, Console& console);

}  // namespace trireme
