#include "plan/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/wording.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/peaks.h"

namespace trireme {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kGiB = int64_t{1} << 30;

// Allowances on a GPU, besides the back end's workspace: the driver's context, and the libraries' kernels.
constexpr int64_t kContextBytes = 640 * kMiB;
constexpr int64_t kLibraryBytes = 1152 * kMiB;

// Of a core with two AVX2 units at about 3 GHz.
constexpr double kCoreFlops = 1e11;

DeviceProfile cpu(int threads, bool fast_bf16) {
  return {.name = "cpu",
          .fast_bf16 = fast_bf16,
          .host_allowance = 64 * kMiB,
          .bf16_flops = kCoreFlops * threads * (fast_bf16 ? 2 : 1),
          .fp32_flops = kCoreFlops * threads,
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

// Trireme has no back end for it, so it gets a GPU's buffers and allowances, and no rates.
DeviceProfile memory_only(std::string name, int64_t gib, int ranks_per_node) {
  DeviceProfile profile = gpu(std::move(name), 80, gib, 0, 0, 0, 0, 0);
  profile.ranks_per_node = ranks_per_node;
  return profile;
}

// "RTX 4090" and "rtx-4090" are one name.
std::string letters_and_digits(std::string_view name) {
  std::string kept;
  for (const unsigned char byte : name) {
    if (std::isalnum(byte) != 0) kept += static_cast<char>(std::tolower(byte));
  }
  return kept;
}

}  // namespace

std::span<const DeviceProfile> device_profiles() {
  static const std::vector<DeviceProfile> profiles = {
      cpu(1, true),
      gpu("rtx-4090", 89, 23, 165e12, 82.6e12, 16e9, 1.25e9, 32e9),  // its peers are reached through the host
      gpu("a100-40gb", 80, 39, 312e12, 19.5e12, 300e9, 25e9, 32e9),
      gpu("a100-80gb", 80, 79, 312e12, 19.5e12, 300e9, 25e9, 32e9),
      gpu("l40s", 89, 44, 362e12, 91e12, 32e9, 12.5e9, 32e9),
      gpu("h100", 90, 79, 989e12, 67e12, 450e9, 50e9, 64e9),
      gpu("h200", 90, 139, 989e12, 67e12, 450e9, 50e9, 64e9),
      gpu("b200", 100, 178, 2250e12, 75e12, 900e9, 50e9, 64e9),
      memory_only("mi300x", 191, 8),
      memory_only("gaudi2", 94, 8),
      memory_only("trainium", 16, 32),  // a rank is one of a chip's two NeuronCores
  };
  return profiles;
}

DeviceProfile find_profile(std::string_view name) {
  std::vector<std::string> names;
  for (const DeviceProfile& profile : device_profiles()) {
    if (letters_and_digits(profile.name) == letters_and_digits(name)) return profile;
    names.push_back(profile.name);
  }
  throw InputError("--device", fmt::format("there is no profile '{}'", shorten(name)),
                   fmt::format("take the nearest of {}, and set --device-memory", list_of(names)));
}

DeviceProfile gpu_profile(std::string name, int64_t memory_bytes, AttentionBackend attention) {
  const auto distance = [&](const DeviceProfile& known) {
    return std::pair(!known.has_rates(), std::abs(known.memory_bytes - memory_bytes));
  };
  DeviceProfile profile = *std::ranges::min_element(device_profiles().subspan(1), {}, distance);
  if (const cuda::Peaks peaks = cuda::peaks_of(name); peaks.bf16 > 0) {
    profile.bf16_flops = peaks.bf16;
    profile.fp32_flops = peaks.fp32;
  }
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
  DeviceProfile profile = cpu(info.threads, info.fast_bf16);
  // Enough rows to keep every thread at full speed; more would only take memory.
  profile.microbatch_tokens = std::min<int64_t>(4096, 512 * int64_t{info.threads});
  profile.host_allowance += info.workspace_bytes;
  return profile;
}

}  // namespace trireme
