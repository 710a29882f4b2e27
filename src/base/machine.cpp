#include "base/machine.h"

#include <fmt/format.h>
#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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

// With the folder of the cgroup that sets it, if one does.
std::pair<MemoryLimit, fs::path> tightest_limit(const fs::path& root) {
  MemoryLimit least{number_in(root / "proc/meminfo", "MemTotal:").value_or(0) * 1024, "the host's memory"};
  fs::path owner;
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      const auto limit = number_in(folder / file);
      if (!limit || (least.bytes > 0 && *limit >= least.bytes)) continue;
      least = {*limit, "the cgroup's limit"};
      owner = folder;
    }
  }
  return {least, owner};
}

// The physical cores that the affinity mask touches.
class Cores {
 public:
  Cores() : allowed_(hwloc_bitmap_alloc()) {
    if (hwloc_topology_init(&topology_) != 0 || hwloc_topology_load(topology_) != 0) return;
    if (hwloc_get_cpubind(topology_, allowed_, HWLOC_CPUBIND_PROCESS) != 0) return;
    const int depth = hwloc_get_type_or_below_depth(topology_, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology_, depth, core)) != nullptr;) {
      if (hwloc_bitmap_intersects(core->cpuset, allowed_) != 0) cores_.push_back(core);
    }
  }
  Cores(const Cores&) = delete;
  Cores& operator=(const Cores&) = delete;
  ~Cores() {
    hwloc_bitmap_free(allowed_);
    if (topology_ != nullptr) hwloc_topology_destroy(topology_);
  }

  int count() const { return std::max(1, static_cast<int>(cores_.size())); }

  std::string name() const {
    std::string text;
    for (const hwloc_obj* core : cores_) text += fmt::format("{} ", hwloc_bitmap_first(core->cpuset));
    return text;
  }

  void keep_only(int first, int last) {
    for (int i = 0; i < std::ssize(cores_); ++i) {
      if (i < first || i >= last) hwloc_bitmap_andnot(allowed_, allowed_, cores_[i]->cpuset);
    }
    hwloc_set_cpubind(topology_, allowed_, HWLOC_CPUBIND_PROCESS);
  }

 private:
  hwloc_topology_t topology_ = nullptr;
  hwloc_bitmap_t allowed_;
  std::vector<hwloc_obj_t> cores_;
};

}  // namespace

int usable_cores(const fs::path& root) {
  int64_t cores = Cores().count();
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    int64_t quota = number_in(folder / "cpu.cfs_quota_us").value_or(0);
    int64_t period = number_in(folder / "cpu.cfs_period_us").value_or(0);
    std::ifstream(folder / "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, divide_up(quota, period));
  }
  return static_cast<int>(cores);
}

int default_thread_count(int sharers) {
  constexpr int kMostThreads = 1024;
  const auto asked = environment_variable("OMP_NUM_THREADS");
  if (!asked) return std::max(1, usable_cores() / sharers);
  int count = 0;
  std::from_chars(asked->data(), asked->data() + asked->size(), count);
  if (count < 1 || count > kMostThreads) {
    throw InputError("OMP_NUM_THREADS", fmt::format("'{}' is not a number of threads", shorten(*asked)),
                     fmt::format("set it to between 1 and {}, or unset it to use every core", kMostThreads));
  }
  return count;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string core_set_name() { return Cores().name(); }

void bind_to_share_of_cores(int share, int sharers) {
  Cores cores;
  const int each = cores.count() / sharers;
  if (sharers > 1 && each > 0) cores.keep_only(share * each, (share + 1) * each);
}

MemoryLimit available_memory(const fs::path& root) {
  const auto free_kib = number_in(root / "proc/meminfo", "MemAvailable:");
  MemoryLimit least{free_kib ? *free_kib * 1024 : std::numeric_limits<int64_t>::max(), "this machine's free memory"};
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    // The kernel drops the page cache before it kills, but not shared memory, such as the files in /dev/shm.
    for (const auto& [limit_file, anonymous, shared] :
         {std::array{"memory.max", "anon", "shmem"}, {"memory.limit_in_bytes", "total_rss", "total_shmem"}}) {
      const auto limit = number_in(folder / limit_file);
      if (!limit) continue;
      const fs::path stat = folder / "memory.stat";
      const int64_t taken = number_in(stat, anonymous).value_or(0) + number_in(stat, shared).value_or(0);
      const int64_t left = std::max<int64_t>(0, *limit - taken);
      if (left < least.bytes) least = {left, "the cgroup's limit"};
    }
  }
  return least;
}

MemoryLimit memory_limit(const fs::path& root) { return tightest_limit(root).first; }

std::optional<int64_t> oom_kills(const fs::path& root) {
  std::vector<fs::path> folders = cgroup_folders(root, "memory");
  // Version 2 counts a kill in all ancestors, but version 1 only where the victim was.
  if (const fs::path limited = tightest_limit(root).second; !limited.empty()) {
    if (const auto count = number_in(limited / "memory.events", "oom_kill")) return count;
  }
  for (; !folders.empty(); folders.pop_back()) {
    for (const char* file : {"memory.events", "memory.oom_control"}) {
      if (const auto count = number_in(folders.back() / file, "oom_kill")) return count;
    }
  }
  return number_in(root / "proc/vmstat", "oom_kill");  // the root cgroup's
}

int64_t resident_bytes() { return number_in("/proc/self/status", "VmRSS:").value_or(0) * 1024; }

int64_t peak_resident_bytes() { return number_in("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

}  // namespace trireme
