#pragma once

#include "cli/arguments.h"
#include "import/import.h"

namespace trireme {

using import::Launch;

Launch launch_of(const Arguments& arguments, int ranks);
// Logs how a translated job differs from its original.
void announce(const import::Imported& imported);

// The job that the command line names, Trireme's own or another tool's, for this many ranks (0 for the fewest). If it
// `speaks`, a translated job is announced.
Job load_job(const Arguments& arguments, int ranks, bool speaks = true);

}  // namespace trireme
