#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "data/files/data_file.h"
#include "data/read_options.h"

namespace trireme {

// What a folder or a glob gives. A file that is named outright is always taken.
struct FileChoice {
  FileFormat format = FileFormat::kAuto;
  bool evaluates = false;  // which split of a saved data set is meant
  std::function<bool(const DataFile&)> leaves_out;
};

// The files that a file, a folder or a glob names, sorted by name. In a glob, /**/ stands for any number of folders.
// An MDS index, or its folder, gives the shards that it lists. A source that names nothing is an InputError, whose
// place is `key`; the result is empty only if `choice` leaves out all that it names.
std::vector<DataFile> find_data_files(const fs::path& source, std::string_view key, const FileChoice& choice = {});

// Whether a file in a folder is data, by its name: not hidden, not a README or such, and of a known format or `format`.
bool is_data_file(std::string_view name, FileFormat format);

// Narrows down a folder's data files: plain text counts only where there is nothing else, and beside an MDS index or a
// saved data set's state only the files that it lists, in its order.
// `has_splits` says that the folder is that of a DatasetDict.
void keep_only_data(std::vector<DataFile>& files, const FileChoice& choice = {}, bool has_splits = false);

}  // namespace trireme
