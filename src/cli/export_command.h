#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

void run_export(const Arguments& arguments, Console& console);

}  // namespace trireme
