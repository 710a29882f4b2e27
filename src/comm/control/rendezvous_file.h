#pragma once

// How an endpoint travels where nothing else connects the ranks yet: as a file that only their user can read.

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "comm/control/link.h"

namespace trireme::control {

// An endpoint, left in each of the folders that takes it, for as long as this lives. It replaces what an earlier
// launch of the same name has left. Throws a RunError if no folder takes it.
class RendezvousFile {
 public:
  RendezvousFile(std::span<const fs::path> folders, const std::string& launch, const Endpoint& endpoint);
  RendezvousFile(const RendezvousFile&) = delete;
  RendezvousFile& operator=(const RendezvousFile&) = delete;
  ~RendezvousFile();

 private:
  std::vector<fs::path> files_;
};

// The endpoints of `launch` that lie in the folders now. Some may be stale, which only dialling tells.
std::vector<Endpoint> read_rendezvous_files(std::span<const fs::path> folders, const std::string& launch);

// "/scratch/run or /home/me"
std::string name_folders(std::span<const fs::path> folders);

}  // namespace trireme::control
