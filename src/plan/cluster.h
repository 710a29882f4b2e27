#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "device/device.h"
#include "job/job.h"
#include "step/settings.h"

namespace trireme {

// What planning needs to know of a kind of device, so that it need not be present.
struct DeviceProfile {
  std::string name;
  DeviceKind kind = DeviceKind::kCpu;
  bool fast_bf16 = true;
  int64_t memory_bytes = 0;       // 0 for a CPU, whose memory is the host's
  int64_t taken_bytes = 0;        // by other programs, and so not in `memory_bytes`
  int ranks_per_node = 0;         // in the usual machine; 0 for all on one
  int64_t microbatch_tokens = 0;  // beyond which it gains no speed
  HeadChunk head;
  AttentionBackend attention = AttentionBackend::kOwn;

  // Allowances, not counts: the libraries' own memory, and the program's on the host.
  int64_t device_allowance = 0;
  int64_t host_allowance = 0;

  // For the cost model, per rank and second.
  double bf16_flops = 0;
  double fp32_flops = 0;
  double node_bandwidth = 0;
  double network_bandwidth = 0;
  double host_bandwidth = 0;

  // False for a device that Trireme cannot run on, whose plan is memory arithmetic only.
  bool has_rates() const { return bf16_flops > 0; }
  double peak_flops(DType compute) const { return compute == DType::kBF16 ? bf16_flops : fp32_flops; }
};

std::span<const DeviceProfile> device_profiles();
// An unknown name is an InputError.
DeviceProfile find_profile(std::string_view name);
// For a GPU that is present. Its links, and its peaks if its name is unknown, are those of the profile nearest in
// memory.
DeviceProfile gpu_profile(std::string name, int64_t memory_bytes, AttentionBackend attention);
// For a device that this process has open. Of a GPU's memory it has what other programs leave.
DeviceProfile profile_of(const DeviceInfo& info);

struct Cluster {
  DeviceProfile device;
  int ranks = 1;
  int ranks_per_node = 1;
  int64_t host_memory = 0;  // per node
  std::string host_memory_source;
  bool has_its_communicators = false;  // NCCL has taken its memory, which the device's then leaves out

  bool on_cpus() const { return device.kind == DeviceKind::kCpu; }
  int nodes() const { return (ranks + ranks_per_node - 1) / ranks_per_node; }
};

}  // namespace trireme
