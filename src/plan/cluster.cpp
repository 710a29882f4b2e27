#include "plan/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/wording.h"
#include "device/cuda/cuda_device.h"

namespace trireme {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kGiB = int64_t{1} << 30;

// Allowances on a GPU, besides the back end's workspace: the driver's context, and the libraries' kernels.
constexpr int64_t kContextBytes = 640 * kMiB;
constexpr int64_t kLibraryBytes = 1152 * kMiB;

DeviceProfile cpu() {
  return {.name = "cpu",
          .host_allowance = 64 * kMiB,
          .bf16_flops = 1e12,
          .fp32_flops = 5e11,
          .node_bandwidth = 5e9,
          .network_bandwidth = 1.25e9,
          .host_bandwidth = 10e9};
}

// Memory is what the driver reports, rounded down. Rates are the maker's dense peaks, and one direction of a link.
DeviceProfile gpu(std::string name, int architecture, int64_t gib, double bf16, double fp32, double node,
                  double network, double host) {
  return {.name = std::move(name),
          .kind = DeviceKind::kCuda,
          .memory_bytes = gib * kGiB,
          .ranks_per_node = 8,
          .microbatch_tokens = 16384,
          .head = {.logit_bytes = 1280 * kMiB, .ids = 1 << 24},  // 4,096 rows of a vocabulary of 152k
          .attention = cuda_attention_backend(architecture),
          .device_allowance = kContextBytes + kLibraryBytes + kCudaWorkspaceBytes,
          .host_allowance = 2 * kGiB,
          .bf16_flops = bf16,
          .fp32_flops = fp32,
          .node_bandwidth = node,
          .network_bandwidth = network,
          .host_bandwidth = host};
}

}  // namespace

std::span<const DeviceProfile> device_profiles() {
  static const std::vector<DeviceProfile> profiles = {
      cpu(),
      gpu("a100-40gb", 80, 39, 312e12, 19.5e12, 300e9, 25e9, 32e9),
      gpu("a100-80gb", 80, 79, 312e12, 19.5e12, 300e9, 25e9, 32e9),
      gpu("l40s", 89, 44, 362e12, 91e12, 32e9, 12.5e9, 32e9),
      gpu("h100", 90, 79, 989e12, 67e12, 450e9, 50e9, 64e9),
      gpu("h200", 90, 139, 989e12, 67e12, 450e9, 50e9, 64e9),
  };
  return profiles;
}

DeviceProfile find_profile(std::string_view name) {
  std::vector<std::string> names;
  for (const DeviceProfile& profile : device_profiles()) {
    if (profile.name == name) return profile;
    names.push_back(profile.name);
  }
  throw InputError("--device", fmt::format("there is no profile '{}'", shorten(name)),
                   fmt::format("take the nearest of {}, and set --device-memory", list_of(names)));
}

DeviceProfile gpu_profile(std::string name, int64_t memory_bytes, AttentionBackend attention) {
  const auto distance = [&](const DeviceProfile& known) { return std::abs(known.memory_bytes - memory_bytes); };
  DeviceProfile profile = *std::ranges::min_element(device_profiles().subspan(1), {}, distance);
  profile.name = std::move(name);
  profile.memory_bytes = memory_bytes;
  profile.attention = attention;
  return profile;
}

DeviceProfile profile_of(const DeviceInfo& info) {
  if (info.is_gpu()) {
    // The allowance pays for these two, which are taken already.
    const int64_t ours = std::min(info.memory_bytes, info.free_bytes + info.workspace_bytes + kContextBytes);
    DeviceProfile profile = gpu_profile(info.description, ours, info.attention);
    profile.taken_bytes = info.memory_bytes - ours;
    return profile;
  }
  DeviceProfile profile = cpu();
  // Enough rows to keep every thread at full speed; more would only take memory.
  profile.microbatch_tokens = std::min<int64_t>(4096, 512 * int64_t{info.threads});
  profile.fast_bf16 = info.fast_bf16;
  profile.host_allowance += info.workspace_bytes;
  return profile;
}

}  // namespace trireme
