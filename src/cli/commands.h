#pragma once

#include <chrono>

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// Runs the command. An error that no rank has reported yet is thrown.
ExitStatus run_command(const Arguments& arguments, Console& console, std::chrono::steady_clock::time_point launched);

}  // namespace trireme
