#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// Prints the plan, and then throws a MemoryError if the job does not fit.
void run_plan(const Arguments& arguments, Console& console);

}  // namespace trireme
