#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace trireme {

// A file's contents as the Hub describes them.
struct Blob {
  // Safe as a file name. The SHA-256 of a large file, Git's SHA-1 of a small one, or whatever a mirror makes up.
  std::string etag;
  int64_t size = 0;

  // The file has this size and, where the etag is one of the two hashes, this hash.
  bool matches(const fs::path& path) const;
};

}  // namespace trireme
