#pragma once

// Which files of a data set are which split, as Hugging Face's `datasets.load_dataset` has it.

#include <map>
#include <string>
#include <vector>

#include "data/files/data_file.h"
#include "data/read_options.h"
#include "store/hub/name.h"
#include "store/progress.h"

namespace trireme {

using FilesBySplit = std::map<std::string, std::vector<std::string>>;

struct DatasetFolder {
  std::string place;               // for messages
  std::vector<std::string> names;  // of all files, from the top, sorted
  fs::path card;                   // README.md; empty if there is none
};

// The card's `configs` decide, and without them the names of the files, and a `config` is then a subfolder.
// An empty `config` is the default one, and an empty `data_dir` the top. Files are of `format` if any is.
// A config that is unknown, missing among several, or asks for another way of reading is an InputError.
FilesBySplit splits_of(const DatasetFolder& folder, const std::string& config, const std::string& data_dir,
                       FileFormat format = FileFormat::kAuto);

// Of the config that the URL names. It downloads the card and the list of files, and no data.
FilesBySplit splits_on_hub(const DatasetUrl& url);

// Downloads the split that the URL names.
std::vector<DataFile> fetch_split(const DatasetUrl& url, const OnDownload& on_download);

// "test and train".
std::string names_of(const FilesBySplit& splits);

}  // namespace trireme
