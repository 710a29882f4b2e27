#pragma once

// What this process may use of the machine, which on a cluster or in a container is less than the machine has.

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"

namespace trireme {

// Physical cores in the affinity mask, at most the cgroup's CPU quota. `root` stands for "/" in tests.
int usable_cores(const fs::path& root = "/");

// OMP_NUM_THREADS if set, else a thread per core of an equal share among `sharers` processes: a core's second
// hardware thread has no matrix unit to add.
int default_thread_count(int sharers = 1);

std::string host_name();
// The cores in the affinity mask, as a text that is the same for processes that share them.
std::string core_set_name();
// Narrows the affinity mask to one of `sharers` equal shares, if each gets a core. Threads and memory then stay put.
void bind_to_share_of_cores(int share, int sharers);

struct MemoryLimit {
  int64_t bytes;
  std::string source;  // "this machine's free memory" or "the cgroup's limit"
};

// Memory that can still be had without swapping or being killed.
MemoryLimit available_memory(const fs::path& root = "/");

// The tightest of the cgroups' limits and the machine's memory; 0 bytes if none can be read.
MemoryLimit memory_limit(const fs::path& root = "/");
// How many processes the kernel has killed for memory in the cgroup with that limit, if it says.
std::optional<int64_t> oom_kills(const fs::path& root = "/");

int64_t resident_bytes();
int64_t peak_resident_bytes();

}  // namespace trireme
