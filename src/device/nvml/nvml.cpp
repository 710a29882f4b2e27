#include "device/nvml/nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "base/wording.h"

namespace trireme {
namespace {

// These follow nvml.h, which not every toolkit has. Its enums are ints.
using Count = unsigned long long;
constexpr int kSuccess = 0;
constexpr int kFunctionNotFound = 13;
constexpr int kVersionMismatch = 18;
constexpr int kCorrectedErrors = 0;
constexpr int kUncorrectedErrors = 1;
constexpr int kSinceDriverLoaded = 0;
constexpr Count kHardwareSlowdown = 0x08;
constexpr Count kThermalSlowdown = 0x20;
constexpr Count kNotAvailable = std::numeric_limits<Count>::max();

// The first version of the record. Later ones changed size between drivers under one function name.
struct ProcessRecord {
  unsigned pid;
  Count bytes;
};

}  // namespace

template <class... Arguments>
int Nvml::call(const char* symbol, Arguments... arguments) const {
  void* function = library_ != nullptr ? ::dlsym(library_, symbol) : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kFunctionNotFound;
}

// It is never unloaded.
Nvml::Nvml(const std::string& library) : library_(::dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    failure_ = ::dlerror();
    return;
  }
  start_status_ = call("nvmlInit_v2");
  if (start_status_ == kSuccess) return;
  const auto describe = reinterpret_cast<const char* (*)(int)>(::dlsym(library_, "nvmlErrorString"));
  const char* words = describe != nullptr ? describe(start_status_) : nullptr;
  failure_ = fmt::format("NVML did not start: {}", words != nullptr ? words : fmt::format("error {}", start_status_));
  library_ = nullptr;
}

Nvml::~Nvml() { call("nvmlShutdown"); }

bool Nvml::has_mismatched_driver() const { return start_status_ == kVersionMismatch; }

std::optional<std::string> Nvml::driver_version() const {
  std::array<char, 81> text{};
  if (call("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size() - 1}) != kSuccess) return std::nullopt;
  return text.data();
}

void* Nvml::find_gpu(const std::string& pci_bus_id) const {
  void* gpu = nullptr;
  return call("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.c_str(), &gpu) == kSuccess ? gpu : nullptr;
}

GpuHealth Nvml::health(const std::string& pci_bus_id) const {
  GpuHealth health;
  void* gpu = find_gpu(pci_bus_id);
  if (gpu == nullptr) return health;

  int ecc = 0;
  int ecc_after_reboot = 0;
  if (call("nvmlDeviceGetEccMode", gpu, &ecc, &ecc_after_reboot) == kSuccess) health.has_ecc = ecc != 0;

  const auto errors = [&](int kind) -> std::optional<int64_t> {
    Count count = 0;
    if (call("nvmlDeviceGetTotalEccErrors", gpu, kind, kSinceDriverLoaded, &count) != kSuccess) return std::nullopt;
    return static_cast<int64_t>(count);
  };
  health.corrected_errors = errors(kCorrectedErrors);
  health.uncorrected_errors = errors(kUncorrectedErrors);

  unsigned corrected_rows = 0;
  unsigned uncorrected_rows = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  if (call("nvmlDeviceGetRemappedRows", gpu, &corrected_rows, &uncorrected_rows, &pending, &failed) == kSuccess) {
    health.remap_is_pending = pending != 0;
    health.remap_has_failed = failed != 0;
  }

  // The function was renamed.
  Count reasons = 0;
  if (call("nvmlDeviceGetCurrentClocksEventReasons", gpu, &reasons) == kSuccess ||
      call("nvmlDeviceGetCurrentClocksThrottleReasons", gpu, &reasons) == kSuccess) {
    health.is_slowed = (reasons & (kHardwareSlowdown | kThermalSlowdown)) != 0;
  }
  return health;
}

std::vector<GpuProcess> Nvml::other_processes(const std::string& pci_bus_id) const {
  constexpr unsigned kMost = 256;
  void* gpu = find_gpu(pci_bus_id);
  std::vector<ProcessRecord> records(kMost);
  unsigned count = kMost;
  if (gpu == nullptr || call("nvmlDeviceGetComputeRunningProcesses", gpu, &count, records.data()) != kSuccess)
    return {};
  records.resize(std::min(count, kMost));

  std::vector<GpuProcess> processes;
  for (const ProcessRecord& record : records) {
    if (record.pid == static_cast<unsigned>(::getpid())) continue;
    GpuProcess& process = processes.emplace_back(GpuProcess{record.pid});
    if (record.bytes != kNotAvailable) process.bytes = static_cast<int64_t>(record.bytes);
    std::array<char, 256> path{};
    if (call("nvmlSystemGetProcessName", record.pid, path.data(), unsigned{path.size() - 1}) != kSuccess) continue;
    process.name = path.data();
    process.name.erase(0, process.name.rfind('/') + 1);
  }
  std::ranges::stable_sort(processes, std::greater(), [](const GpuProcess& each) { return each.bytes.value_or(0); });
  return processes;
}

std::string Nvml::other_users(const std::string& pci_bus_id) const {
  std::vector<std::string> clauses;
  for (const GpuProcess& process : other_processes(pci_bus_id)) {
    clauses.push_back(fmt::format("process {}{} holds {}", process.pid,
                                  process.name.empty() ? "" : " (" + shorten(process.name, 40) + ")",
                                  process.bytes ? format_bytes(*process.bytes) : "some memory"));
  }
  return clauses.empty() ? "" : list_of(clauses, "and", 3);
}

}  // namespace trireme
