#pragma once

#include "cli/arguments.h"

namespace trireme {

void run_report(const Arguments& arguments);

}  // namespace trireme
