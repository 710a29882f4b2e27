#pragma once

#include <span>

#include "base/files.h"

namespace trireme::report {

// Writes one page of these runs' folders, which needs no other file and no network.
void write_report(std::span<const fs::path> folders, const fs::path& page);
// Whether `write_report` wrote this file.
bool is_report(const fs::path& page);

}  // namespace trireme::report
