#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// Downloads all that the job needs, and puts its sets in the token cache.
void run_prepare(const Arguments& arguments, Console& console);

}  // namespace trireme
