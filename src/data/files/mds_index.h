#pragma once

// The index.json that lists the shards of an MDS data set.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/files/data_file.h"

namespace trireme {

// By its name and its first bytes.
bool is_mds_index(const DataFile& file);

// Finds a file by its name, relative to the index's folder.
using FindShard = std::function<std::optional<DataFile>(const std::string& name)>;

// In the index's order, each uncompressed if it is there in both forms. One that is not there is an InputError.
std::vector<DataFile> mds_shards(const DataFile& index, const FindShard& find);

}  // namespace trireme
