#pragma once

// A server's list of files, and its copy in a cache, which stands in when the server is out of reach.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace trireme {

struct ListedFile {
  std::string name;  // from the root of the bucket or repository. A server chose it, so it may be unsafe in a path
  int64_t bytes = 0;
  std::string etag;  // changes with the contents

  bool operator==(const ListedFile&) const = default;
};

using Listing = std::vector<ListedFile>;

enum class Depth { kOneLevel, kAnyDepth };

// Nothing if the file is absent, damaged or of another version.
std::optional<Listing> load_listing(const fs::path& path);

// The copy only saves later requests, so a cache that cannot be written is no error.
void save_listing(const fs::path& path, const Listing& listing);

}  // namespace trireme
