#pragma once

#include <vector>

#include "base/files.h"
#include "data/row.h"
#include "job/auto.h"

namespace trireme {

// The job's `data` keys, with their defaults.
struct DataSection {
  std::vector<fs::path> train;
  std::vector<fs::path> eval;
  Columns columns;
  Auto<int64_t> max_length;
  bool shuffle = true;
  bool drop_last = false;
};

}  // namespace trireme
