#include "train/gpu_monitor.h"

#include <fmt/format.h>

#include "base/json.h"

namespace trireme {

std::string GpuMonitor::fields(const UpdateResult& result, std::span<const Sample> batch, double seconds) const {
  const DeviceInfo info = device_.info();
  if (!info.is_gpu()) return "";
  const double flops = result.outcome == UpdateResult::Outcome::kNoTargets ? 0 : flops_.of(batch);
  const double peak = settings_.dtypes.compute == DType::kBF16 ? info.peak_bf16_flops : info.peak_fp32_flops;
  return fmt::format(
      R"(,"device_bytes_in_use":{},"model_flops":{},"mfu":{},"attention_by_cudnn":{},"attention_by_own_kernels":{})",
      info.memory_bytes - info.free_bytes, json_number(flops),
      peak > 0 ? json_number(flops / (seconds * settings_.layout.ranks * peak)) : "null", info.attention_by_cudnn,
      info.attention_by_own_kernels);
}

}  // namespace trireme
