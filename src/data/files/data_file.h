#pragma once

#include <string>

#include "base/files.h"

namespace trireme {

struct DataFile {
  std::string name;  // as the user knows it, perhaps a URL: for messages, and for its extension
  fs::path path;     // where its bytes are

  bool operator==(const DataFile&) const = default;
};

}  // namespace trireme
