#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/dataset_files.h"
#include "import/translation.h"

namespace trireme::import::torchtune {

// One call of a data set's builder.
struct DataSet {
  Entry section;
  DatasetFiles found;
  std::string row;     // Jinja that makes a conversation of a row; or
  std::string column;  // that holds a plain text
  bool adds_eos = true;
  bool packed = false;
  bool is_alpaca = false;
  bool is_preference = false;
};

// `section` is one set, or a list of them. Those that are refused are left out.
std::vector<DataSet> read_data_sets(const Entry& section);

}  // namespace trireme::import::torchtune
