#pragma once

// The checks that need only this process. None of them throws.

#include "base/files.h"
#include "diagnose/doctor/check.h"

namespace trireme {

// What the checks of cores and shared memory depend on.
struct HostShare {
  int ranks = 1;    // on this host
  int threads = 1;  // of all those ranks
  int cores = 1;    // that any of them may use
};

// `root` stands for "/" in tests.
Check check_processor(const fs::path& root = "/");
Check check_cores(const HostShare& share);
Check check_memory(const fs::path& root = "/");
Check check_shared_memory(int ranks_on_host, const fs::path& root = "/");
// The folder need not exist yet.
Check check_disk(const fs::path& folder);
Check check_mpi_library();

// The folder itself, or the one in which it would be made.
fs::path nearest_existing(const fs::path& folder);

}  // namespace trireme
