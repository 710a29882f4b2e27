#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// `trireme data`: the first samples with their targets marked, then the counts and lengths of all. With --json, a line
// for each sample, which can be read back as a row of ids.
void run_data(const Arguments& arguments, Console& console);

}  // namespace trireme
