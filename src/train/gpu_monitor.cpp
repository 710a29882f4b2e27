#include "train/gpu_monitor.h"

namespace trireme {

void GpuMonitor::add_fields(const UpdateResult& result, std::span<const Sample> batch, double seconds,
                            JsonValue& record) const {
  const DeviceInfo info = device_.info();
  if (!info.is_gpu()) return;
  const double flops = result.outcome == UpdateResult::Outcome::kNoTargets ? 0 : flops_.of(batch);
  const double peak = settings_.dtypes.compute == DType::kBF16 ? info.peak_bf16_flops : info.peak_fp32_flops;
  record["device_bytes_in_use"] = info.memory_bytes - info.free_bytes;
  record["model_flops"] = flops;
  record["mfu"] = peak > 0 ? JsonValue(flops / (seconds * settings_.layout.ranks * peak)) : JsonValue();
  record["attention_by_cudnn"] = info.attention_by_cudnn;
  record["attention_by_own_kernels"] = info.attention_by_own_kernels;
}

}  // namespace trireme
