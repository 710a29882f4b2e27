#pragma once

// NVIDIA's management library, which comes with the driver. It is loaded at run time, and each of its functions is
// optional: what an old driver or a GPU cannot tell is left empty. Nothing here fails, so errors may be worded with it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trireme {

struct GpuProcess {
  unsigned pid = 0;              // as the host numbers it, even inside a container
  std::string name;              // may be empty
  std::optional<int64_t> bytes;  // of the GPU's memory
};

struct GpuHealth {
  std::optional<bool> has_ecc;
  std::optional<int64_t> corrected_errors;  // since the driver was loaded
  std::optional<int64_t> uncorrected_errors;
  std::optional<bool> remap_is_pending;  // a bad row of memory will be replaced at the next reset
  std::optional<bool> remap_has_failed;
  std::optional<bool> is_slowed;  // by heat or its power supply, and not just by its power limit
};

// A GPU is named by its PCI bus id, because NVML's numbering ignores CUDA_VISIBLE_DEVICES.
class Nvml {
 public:
  explicit Nvml(const std::string& library = "libnvidia-ml.so.1");
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Why it can tell nothing at all; empty if it has started.
  const std::string& failure() const { return failure_; }
  // The driver's libraries and its kernel module are of different releases, as after an upgrade with no reboot.
  bool has_mismatched_driver() const;

  std::optional<std::string> driver_version() const;  // "535.104.05"
  GpuHealth health(const std::string& pci_bus_id) const;
  // Largest first. This process is left out, unless a container hides its number.
  std::vector<GpuProcess> other_processes(const std::string& pci_bus_id) const;
  // Those as a clause, "process 4211 (python) holds 61.2 GiB"; empty if none is known.
  std::string other_users(const std::string& pci_bus_id) const;

 private:
  template <class... Arguments>
  int call(const char* symbol, Arguments... arguments) const;
  void* find_gpu(const std::string& pci_bus_id) const;

  void* library_ = nullptr;  // null unless it has started
  int start_status_ = 0;
  std::string failure_;
};

}  // namespace trireme
