#include "generate/loaded_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "base/wording.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "device/trace/trace_device.h"
#include "plan/resolve.h"
#include "plan/usable_gpus.h"

namespace trireme {
namespace {

std::unique_ptr<Device> open_device(const Job& job) {
  const UsableGpus usable = find_usable_gpus(job);
  if (usable.gpus.empty()) return make_cpu_device();
  // The same seed must give the same text.
  std::unique_ptr<Device> gpu =
      make_cuda_device(*usable.library, {.gpu = usable.gpus.front().index, .deterministic = true});
  log::info("device: {}", gpu->info().description);
  return gpu;
}

int64_t decoder_bytes(const Architecture& architecture, DType dtype, int64_t positions) {
  TraceDevice trace;
  Arena arena(trace, Arena::kUnlimited);
  const Decoder decoder(architecture, dtype, positions, arena);
  return arena.used().total();
}

void require_room(const DeviceInfo& device, int64_t bytes) {
  if (device.is_gpu() && bytes > device.free_bytes) {
    throw MemoryError("",
                      fmt::format("the model needs {} on a GPU that has {} free", format_bytes(bytes),
                                  format_bytes(device.free_bytes)),
                      "use --precision bf16 and fewer --max-tokens, or --device cpu");
  }
  if (const MemoryLimit limit = available_memory(); !device.is_gpu() && bytes > limit.bytes) {
    throw MemoryError("",
                      fmt::format("the model needs {} on a host that has {} ({})", format_bytes(bytes),
                                  format_bytes(limit.bytes), limit.source),
                      "use --precision bf16 and fewer --max-tokens, or a larger machine");
  }
}

}  // namespace

LoadedModel::LoadedModel(const Job& job, Inputs& inputs)
    : inputs_(inputs), device_(open_device(job)), dtype_(resolve_precision(job, device_->info().fast_bf16)) {}

void LoadedModel::reserve(int64_t positions) {
  if (positions <= positions_) return;
  const Architecture& architecture = inputs_.architecture();
  positions = std::min(std::max(positions, 2 * positions_), architecture.max_positions);
  positions_ = 0;  // in case loading fails
  seen_.clear();
  decoder_.reset();
  arena_.reset();
  const int64_t bytes = decoder_bytes(architecture, dtype_, positions);
  require_room(device_->info(), bytes);
  arena_.emplace(*device_, bytes);
  decoder_.emplace(architecture, dtype_, positions, *arena_);
  BaseHasher& hasher = *inputs_.base_hasher();
  hasher.begin();
  decoder_->load(*inputs_.weights(dtype_));
  hasher.verify(hasher.end());
  positions_ = positions;
}

std::span<const float> LoadedModel::predict(std::span<const int32_t> text) {
  // The last token is run in any case, for its logits.
  const size_t shared = std::ranges::mismatch(seen_, text.first(text.size() - 1)).in1 - seen_.begin();
  decoder_->rewind(static_cast<int64_t>(shared));
  seen_.assign(text.begin(), text.end());
  return decoder_->advance(text.subspan(shared));
}

}  // namespace trireme
