#pragma once

// Which files Hugging Face's `datasets.load_dataset` would read.

#include <string>
#include <vector>

#include "import/entry.h"
#include "job/dataset_splits.h"

namespace trireme::import {

// The arguments of `load_dataset`. Relative paths are relative to the current folder.
struct DatasetRequest {
  std::string source;           // json, csv, parquet or text; a folder or a file; or a name on the Hub
  std::string name;             // of a config
  std::string data_dir;         // empty if not given
  std::string revision;         // of a data set on the Hub
  FilesBySplit data_files;      // files and globs
  std::string split = "train";  // also "train+test" or "train[:10%]"
  bool asks_hub = false;        // whether it has the split. Otherwise the job finds that out when it reads its data
};

struct DatasetFiles {
  enum class Obstacle {
    kNone,
    kAbsent,   // the folder is not here, or holds no such split: `files` is a glob by the split's name
    kUnknown,  // the config is not known, or the Hub does not say: `files` is empty
    kInvalid,  // the request is wrong on any machine: `files` is empty
  };

  std::vector<std::string> files;  // for data.train or data.eval: absolute paths, globs and URLs, in their order
  std::string format;              // for data.format; empty if the files' names decide
  std::string slice;               // what stood between the split's brackets, as ":10%"; or empty
  Obstacle obstacle = Obstacle::kNone;
  std::string problem;  // a clause about the obstacle. The remedy is the caller's, who knows the tool's keys
};

// Files that are given as one text or as a list are the split "train".
FilesBySplit read_data_files(const Entry& files);

// It opens no file but a card, and asks no server unless told to. Files that `data_files` names need not exist.
DatasetFiles find_dataset_files(const DatasetRequest& request);

}  // namespace trireme::import
