#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trireme {

// The files that a list of files, folders and globs names, in its order; each folder and glob is sorted by name.
// A source that names nothing is an InputError, whose place is `key`.
std::vector<fs::path> find_data_files(std::span<const fs::path> sources, std::string_view key);

}  // namespace trireme
