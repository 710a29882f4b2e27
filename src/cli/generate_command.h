#pragma once

#include "cli/arguments.h"
#include "cli/console.h"

namespace trireme {

// Answers --prompt. With --chat or with no prompt, it goes on to answer each line of stdin.
void run_generate(const Arguments& arguments, Console& console);

}  // namespace trireme
