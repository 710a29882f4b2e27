#pragma once

// The page's tables. Each is empty if no run has anything to say in it.

#include <span>

#include "report/html.h"
#include "report/run_history.h"

namespace trireme::report {

using Runs = std::span<const RunHistory>;

Html summary_section(Runs runs);
Html answers_section(Runs runs);
Html data_section(Runs runs);
Html differences_section(Runs runs);
Html memory_section(Runs runs);
Html time_section(Runs runs);
Html events_section(Runs runs);
Html jobs_section(Runs runs);

}  // namespace trireme::report
