#include "generate/loaded_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "base/wording.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "device/trace/trace_device.h"
#include "plan/decoding.h"
#include "plan/resolve.h"
#include "plan/usable_gpus.h"

namespace trireme {
void require_room(const DeviceInfo& device, int64_t bytes, std::string_view less) {
  if (device.is_gpu() && bytes > device.free_bytes) {
    throw MemoryError("",
                      fmt::format("the model needs {} on a GPU that has {} free", format_bytes(bytes),
                                  format_bytes(device.free_bytes)),
                      fmt::format("use --precision bf16 and {}, or --device cpu", less));
  }
  if (const MemoryLimit limit = available_memory(); !device.is_gpu() && bytes > limit.bytes) {
    throw MemoryError("",
                      fmt::format("the model needs {} on a host that has {} ({})", format_bytes(bytes),
                                  format_bytes(limit.bytes), limit.source),
                      fmt::format("use --precision bf16 and {}, or a larger machine", less));
  }
}

void load_verified(TrainingState& state, Inputs& inputs, const LoadedModel::OpenWeights& open_weights, DType dtype) {
  BaseHasher* hasher = inputs.base_hasher();
  if (hasher != nullptr) hasher->begin();
  state.load(Kept::kWeights, *open_weights(dtype));
  if (hasher != nullptr) hasher->verify(hasher->end());
}

std::unique_ptr<Device> open_device_alone(const Job& job) {
  const UsableGpus usable = find_usable_gpus(job);
  if (usable.gpus.empty()) return make_cpu_device();
  // The same seed must give the same text.
  std::unique_ptr<Device> gpu =
      make_cuda_device(*usable.library, {.gpu = usable.gpus.front().index, .deterministic = true});
  log::info("device: {}", gpu->info().description);
  return gpu;
}

LoadedModel::Loaded::Loaded(const Architecture& architecture, DType dtype, const DecodingLimits& limits, Device& device,
                            int64_t bytes)
    : arena(device, bytes),
      mesh(world, {}),
      placement(architecture, {}, mesh),
      state({arena, arena}, placement, {.compute = dtype}, /*moments=*/0),
      decoder(arena, architecture, placement, state, dtype, limits) {}

LoadedModel::LoadedModel(const Job& job, Inputs& inputs, Device& device, OpenWeights open_weights)
    : inputs_(inputs),
      device_(device),
      open_weights_(std::move(open_weights)),
      dtype_(resolve_precision(job, device.info().fast_bf16)) {}

Decoder& LoadedModel::decoder_for(DecodingLimits wanted) {
  const Architecture& architecture = inputs_.architecture();
  if (loaded_) {
    const DecodingLimits had = loaded_->decoder.limits();
    if (wanted.prompt_tokens <= had.prompt_tokens && wanted.new_tokens <= had.new_tokens) return loaded_->decoder;
    wanted.prompt_tokens = std::min(std::max(wanted.prompt_tokens, 2 * had.prompt_tokens), architecture.max_positions);
    loaded_.reset();
  }
  const DecodingLimits limits = limit_decoding(wanted, {.architecture = architecture, .dtypes = {.compute = dtype_}},
                                               device_.info().memory_bytes);
  TraceDevice trace;
  const int64_t bytes = Loaded(architecture, dtype_, limits, trace, Arena::kUnlimited).arena.used().total();
  require_room(device_.info(), bytes, "fewer --max-tokens");
  auto loaded = std::make_unique<Loaded>(architecture, dtype_, limits, device_, bytes);
  load_verified(loaded->state, inputs_, open_weights_, dtype_);
  loaded->decoder.prepare();
  loaded_ = std::move(loaded);
  return loaded_->decoder;
}

}  // namespace trireme
