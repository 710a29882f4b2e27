#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "data/files/data_file.h"
#include "data/read_options.h"

namespace trireme {

// The files that a file, a folder or a glob names, sorted by name. In a glob, /**/ stands for any number of folders.
// An MDS index, or its folder, gives the shards that it lists. A source that names nothing is an InputError, whose
// place is `key`.
std::vector<DataFile> find_data_files(const fs::path& source, std::string_view key,
                                      FileFormat format = FileFormat::kAuto);

// Whether a file in a folder is data, by its name: not hidden, not a README or such, and of a known format or `format`.
bool is_data_file(std::string_view name, FileFormat format);

// Narrows down a folder's data files: plain text counts only where there is nothing else, and beside an MDS index only
// the shards that it lists, in its order.
void keep_only_data(std::vector<DataFile>& files);

}  // namespace trireme
