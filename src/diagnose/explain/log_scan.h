#pragma once

#include <span>

#include "diagnose/explain/findings.h"
#include "diagnose/explain/log_files.h"

namespace trireme::diagnose {

// Reads each log once, from start to end.
Findings scan_logs(std::span<const LogFile> logs);

}  // namespace trireme::diagnose
