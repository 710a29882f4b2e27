#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace trireme {

struct DownloadProgress {
  std::string_view file;
  int64_t done;  // starts above 0 in a resumed download, and falls back if one has to start again
  int64_t total;
};

// Called at most 20 times a second. Only a file's last call, once it is verified, has done == total. May be empty.
using OnDownload = std::function<void(const DownloadProgress&)>;

}  // namespace trireme
