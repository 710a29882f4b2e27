#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// Prints the explanation. A failure that it finds in the logs is no failure of its own.
void run_explain(const Arguments& arguments, Console& console);

}  // namespace trireme
