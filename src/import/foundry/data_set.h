#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "import/translation.h"

namespace trireme::import::foundry {

// Where a loader's `dataset` has its rows, and what is done to them first.
struct DataSetOfLoader {
  struct Stream {
    std::string name;
    std::vector<std::string> files;
    double proportion = 0;  // 0 if none is given
  };

  std::vector<Stream> streams;  // none if the rows cannot be had
  std::string format;           // for data.format, if the files' names do not tell it
  std::string slice;
  std::string prompt_column;
  std::string response_column;
  std::string row_template;

  std::vector<std::string> files() const;
};

// `key` is data.train or data.eval: the override that can stand in for a source that cannot be read.
DataSetOfLoader read_data_set(Translation& job, const Entry& dataset, std::string_view key);

}  // namespace trireme::import::foundry
