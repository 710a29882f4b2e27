#pragma once

#include <span>

#include "base/files.h"
#include "report/run_history.h"

namespace trireme::report {

// Each has a name that no other has.
std::vector<RunHistory> read_runs(std::span<const fs::path> folders);

// Writes one page of these runs, which needs no other file and no network.
void write_report(std::span<const RunHistory> runs, const fs::path& page);
// Whether `write_report` wrote this file.
bool is_report(const fs::path& page);

}  // namespace trireme::report
