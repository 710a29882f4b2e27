#pragma once

// How an invitation travels where nothing else connects the ranks yet: as a file that only their user can read.

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "comm/control/link.h"

namespace trireme::control {

// An invitation, left in each of the folders that takes it, for as long as this lives. It replaces what an earlier
// launch of the same name has left. Throws a RunError if no folder takes it.
class Notice {
 public:
  Notice(std::span<const fs::path> folders, const std::string& launch, const Invitation& invitation);
  Notice(const Notice&) = delete;
  Notice& operator=(const Notice&) = delete;
  ~Notice();

 private:
  std::vector<fs::path> files_;
};

// The invitations to `launch` that lie in the folders now. Some may be stale, which only dialling tells.
std::vector<Invitation> read_notices(std::span<const fs::path> folders, const std::string& launch);

// "/scratch/run or /home/me"
std::string name_folders(std::span<const fs::path> folders);

}  // namespace trireme::control
