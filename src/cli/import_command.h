#pragma once

#include "cli/arguments.h"

namespace trireme {

void run_import(const Arguments& arguments);

}  // namespace trireme
