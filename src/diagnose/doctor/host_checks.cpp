#include "diagnose/doctor/host_checks.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>

#include "base/error.h"
#include "base/machine.h"
#include "base/threads.h"
#include "base/wording.h"
#include "comm/mpi/mpi_library.h"
#include "device/cpu/cpu_device.h"

namespace trireme {
namespace {

using enum Check::State;

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

// The value of the first line of /proc/cpuinfo that starts with `key`.
std::string cpu_fact(const fs::path& root, std::string_view key) {
  std::ifstream stream(root / "proc/cpuinfo");
  for (std::string line; std::getline(stream, line);) {
    if (const size_t colon = line.find(": "); line.starts_with(key) && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return "";
}

std::optional<int64_t> limit_on(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return static_cast<int64_t>(limit.rlim_cur);
}

// Why a small file cannot be made durable in `folder`; empty if it can. Free space says nothing of quotas.
std::string try_writing(const fs::path& folder) {
  std::string name = (folder / ".trireme-doctor-XXXXXX").string();
  const int descriptor = ::mkstemp(name.data());
  if (descriptor < 0) return std::strerror(errno);
  ::unlink(name.c_str());
  const std::string block(4096, 'x');
  const bool works = ::write(descriptor, block.data(), block.size()) >= 0 && ::fsync(descriptor) == 0;
  std::string problem = works ? "" : std::strerror(errno);
  ::close(descriptor);
  return problem;
}

struct Space {
  int64_t free = 0;
  int64_t size = 0;
  bool is_memory = false;
};

Space space_in(const fs::path& folder) {
  struct statfs facts {};
  if (::statfs(folder.c_str(), &facts) != 0) return {};
  return {static_cast<int64_t>(facts.f_bavail * facts.f_frsize), static_cast<int64_t>(facts.f_blocks * facts.f_frsize),
          facts.f_type == TMPFS_MAGIC};
}

}  // namespace

Check check_processor(const fs::path& root) {
  // "cpu (2 threads, AVX-512, bf16 matrix units)"
  const std::string device = make_cpu_device()->info().description;
  const size_t first = device.find(", ") + 2;
  const std::string model = cpu_fact(root, "model name");
  Check check{"processor", kOk, (model.empty() ? "" : model + ": ") + device.substr(first, device.rfind(')') - first)};
  const std::string x86_flags = cpu_fact(root, "flags");
  if (!x86_flags.empty() && (x86_flags + " ").find(" avx2 ") == std::string::npos) {
    check.state = kWarning;
    check.finding += "; without AVX2, training is several times slower";
    check.fix = "use a newer processor, or let the virtual machine pass the host's features through";
  }
  return check;
}

Check check_cores(const HostShare& share) {
  Check check{"cores", kOk,
              fmt::format("{} on {}", count_of(thread_count(), "thread"), count_of(usable_cores(), "core"))};
  if (share.ranks > 1)
    check.finding += fmt::format(" a rank; {} share the host's {}", count_of(share.ranks, "rank"),
                                 count_of(share.cores, "usable core"));
  // Only a launcher's default is worth a warning: a container or an allocation has what it was given.
  const bool is_bound_by_mpirun = environment_variable("OMPI_COMM_WORLD_SIZE") && !environment_variable("SLURM_JOB_ID");
  const bool has_one_cpu_by_default =
      environment_variable("SLURM_STEP_ID") && !environment_variable("SLURM_CPUS_PER_TASK");
  const auto online = static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));

  if (share.threads > share.cores) {
    check.state = kWarning;
    check.finding += fmt::format(", so {} take turns", count_of(share.threads, "thread"));
    check.fix = share.ranks > share.cores ? "start no more ranks on a host than it has cores, or ask for more cores"
                                          : "lower or unset OMP_NUM_THREADS";
  } else if (environment_variable("OMP_NUM_THREADS") && 2 * share.threads <= share.cores) {
    check.state = kWarning;
    check.finding += ", so cores are idle";
    check.fix = "unset OMP_NUM_THREADS";
  } else if ((is_bound_by_mpirun || has_one_cpu_by_default) && usable_cores() == 1 && 4 * share.cores <= online) {
    check.state = kWarning;
    check.finding += fmt::format(", of {} processors", online);
    check.fix = has_one_cpu_by_default ? "give srun --cpus-per-task" : "give mpirun --bind-to none";
  }
  return check;
}

Check check_memory(const fs::path& root) {
  const MemoryLimit memory = available_memory(root);
  Check check{"memory", kOk, fmt::format("{} can be had, by {}", format_bytes(memory.bytes), memory.source)};
  const auto address_space = limit_on(RLIMIT_AS);
  const auto locked = limit_on(RLIMIT_MEMLOCK);
  std::error_code none;
  const bool has_infiniband = !fs::is_empty(root / "sys/class/infiniband", none) && !none;

  if (memory.bytes < kGiB) {
    check.state = memory.bytes < 128 * kMiB ? kFailed : kWarning;
    check.fix =
        "end other programs, or raise the limit (Slurm's --mem, Docker's --memory); `trireme plan` shows what a job "
        "needs";
  } else if (address_space && *address_space < memory.bytes) {
    check.state = kWarning;
    check.finding += fmt::format(", but a process may map only {}", format_bytes(*address_space));
    check.fix = "run `ulimit -v unlimited`";
  } else if (has_infiniband && locked && *locked < kGiB) {
    check.state = kWarning;
    check.finding += fmt::format(", but InfiniBand may lock only {}", format_bytes(*locked));
    check.fix = "run `ulimit -l unlimited` in the job, or give Docker --ulimit memlock=-1";
  }
  return check;
}

Check check_shared_memory(int ranks_on_host, const fs::path& root) {
  constexpr int64_t kBytesPerRank = 8 * kMiB;  // MPI's segments take up to this
  constexpr int64_t kContainerDefault = 64 * kMiB;
  constexpr const char* kFix =
      "enlarge it with Docker's --shm-size=1g, or mount a volume in memory there; remove what dead jobs left in it";
  const fs::path folder = root / "dev/shm";
  const Check::State if_unusable = ranks_on_host > 1 ? kFailed : kWarning;
  if (const std::string problem = try_writing(folder); !problem.empty())
    return {"shared memory", if_unusable, "cannot write to /dev/shm, which ranks on one host talk through: " + problem,
            kFix};

  const Space space = space_in(folder);
  Check check{"shared memory", kOk,
              fmt::format("{} free of {} in /dev/shm", format_bytes(space.free), format_bytes(space.size))};
  const bool is_short = space.free < ranks_on_host * kBytesPerRank;
  if (is_short || space.free <= kContainerDefault) {
    check.state = is_short ? if_unusable : kWarning;
    check.finding += fmt::format(", which is enough for {} on this host", count_of(space.free / kBytesPerRank, "rank"));
    check.fix = kFix;
  }
  return check;
}

fs::path nearest_existing(const fs::path& folder) {
  std::error_code ignored;
  fs::path existing = folder.empty() ? fs::current_path(ignored) : fs::absolute(folder, ignored);
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) existing = existing.parent_path();
  return existing;
}

Check check_disk(const fs::path& folder) {
  const fs::path existing = nearest_existing(folder);
  if (const std::string problem = try_writing(existing); !problem.empty()) {
    return {"disk", kFailed, fmt::format("cannot write in {}: {}", existing.string(), problem),
            "choose another folder for the output, or check its permissions, free space and quota"};
  }
  const Space space = space_in(existing);
  Check check{"disk", kOk, fmt::format("{} free in {}", format_bytes(space.free), existing.string())};
  if (space.free < 10 * kGiB) {
    check.state = space.free < 64 * kMiB ? kFailed : kWarning;
    check.fix =
        "free some space or choose another disk: a checkpoint takes about 12 bytes a parameter, and a new one is "
        "written before an old one goes";
  } else if (space.is_memory) {
    check.state = kWarning;
    check.finding += ", which is held in memory";
    check.fix = "put the output on a disk, so that checkpoints outlive the host and leave its memory free";
  }
  return check;
}

Check check_mpi_library() {
  try {
    const MpiLibrary library;
    const std::string launcher = library.local_launch_command(1).front();
    if (::access(launcher.c_str(), X_OK) == 0)
      return {"MPI", kOk, fmt::format("{}, with {}", library.name(), launcher)};
    return {"MPI", kWarning, fmt::format("{}, but its launcher {} is not there", library.name(), launcher),
            "run scripts/setup, and build again"};
  } catch (const Error& error) {
    return {"MPI", kWarning, error.what(), error.remedy()};
  }
}

}  // namespace trireme
