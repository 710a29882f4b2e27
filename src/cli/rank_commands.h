#pragma once

#include <chrono>

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// For the commands that run on ranks. This process becomes their supervisor, or one of them.
ExitStatus run_on_ranks(const Arguments& arguments, Console& console, std::chrono::steady_clock::time_point launched);

}  // namespace trireme
