#pragma once

// The folder that `save_to_disk` of Hugging Face's `datasets` writes: Arrow files, and a state.json that lists them. A
// DatasetDict has such a folder for each split.

#include <span>
#include <string_view>
#include <vector>

#include "data/files/data_file.h"

namespace trireme {

// The Arrow files that a state.json among `files` lists, in its order; none if there is no such state. Among several
// splits it takes the only one that `wanted` names. Otherwise, and for a file that is missing, it throws InputError.
// With `has_splits`, even a lone one must be wanted.
std::vector<DataFile> saved_dataset_files(std::span<const DataFile> files, std::span<const std::string_view> wanted,
                                          bool has_splits);

}  // namespace trireme
