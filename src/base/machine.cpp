#include "base/machine.h"

#include <fmt/format.h>
#include <hwloc.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "base/wording.h"

namespace trireme {
namespace {

// The number after the word `label`, or the first word if there is no label. "max" and absent files give nothing.
std::optional<int64_t> number_in(const fs::path& file, std::string_view label = {}) {
  std::ifstream stream(file);
  for (std::string word; !label.empty() && stream >> word && word != label;) {
  }
  int64_t number = 0;
  return stream >> number ? std::optional(number) : std::nullopt;
}

// This process's cgroup and its ancestors, whose limits all apply: for version 2, and for version 1's `controller`.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream stream(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(stream, id, ':') && std::getline(stream, controllers, ':') && std::getline(stream, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

int cores_in_affinity_mask() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return 1;
  hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
  int cores = 0;
  if (hwloc_topology_load(topology) == 0 && hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) == 0) {
    const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology, depth, core)) != nullptr;) {
      cores += hwloc_bitmap_intersects(core->cpuset, allowed);
    }
  }
  hwloc_bitmap_free(allowed);
  hwloc_topology_destroy(topology);
  return std::max(cores, 1);
}

}  // namespace

int usable_cores(const fs::path& root) {
  int64_t cores = cores_in_affinity_mask();
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    int64_t quota = number_in(folder / "cpu.cfs_quota_us").value_or(0);
    int64_t period = number_in(folder / "cpu.cfs_period_us").value_or(0);
    std::ifstream(folder / "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, divide_up(quota, period));
  }
  return static_cast<int>(cores);
}

int default_thread_count() {
  constexpr int kMostThreads = 1024;
  const auto asked = environment_variable("OMP_NUM_THREADS");
  if (!asked) return usable_cores();
  int count = 0;
  std::from_chars(asked->data(), asked->data() + asked->size(), count);
  if (count < 1 || count > kMostThreads) {
    throw InputError("OMP_NUM_THREADS", fmt::format("'{}' is not a number of threads", shorten(*asked)),
                     fmt::format("set it to between 1 and {}, or unset it to use every core", kMostThreads));
  }
  return count;
}

MemoryLimit available_memory(const fs::path& root) {
  const auto free_kib = number_in(root / "proc/meminfo", "MemAvailable:");
  MemoryLimit least{free_kib ? *free_kib * 1024 : std::numeric_limits<int64_t>::max(), "this machine's free memory"};
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    // Only anonymous memory counts as taken: the kernel drops the page cache before it kills.
    for (const auto& [limit_file, taken] : {std::pair{"memory.max", "anon"}, {"memory.limit_in_bytes", "total_rss"}}) {
      const auto limit = number_in(folder / limit_file);
      if (!limit) continue;
      const int64_t left = std::max<int64_t>(0, *limit - number_in(folder / "memory.stat", taken).value_or(0));
      if (left < least.bytes) least = {left, "the cgroup's limit"};
    }
  }
  return least;
}

int64_t peak_resident_bytes() { return number_in("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

}  // namespace trireme
