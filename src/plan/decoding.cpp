#include "plan/decoding.h"

#include <algorithm>
#include <bit>

#include "comm/trace/trace_collectives.h"
#include "device/trace/trace_device.h"
#include "parallel/training_state.h"
#include "step/decoder.h"

namespace trireme {
namespace {

// On the first stage; the others have about as many blocks.
int64_t decoder_bytes(const StepSettings& settings, const DecodingLimits& limits) {
  TraceDevice device;
  Arena weights(device, Arena::kUnlimited);
  Arena own(device, Arena::kUnlimited);
  RankRecord record;
  const std::unique_ptr<Collectives> world = make_trace_collectives(0, settings.layout.ranks, record);
  const Mesh mesh(*world, settings.layout.mesh());
  const Placement placement(settings.architecture, settings.layout, mesh);
  TrainingState state({weights, weights}, placement, settings.dtypes, /*moments=*/0);
  const Decoder decoder(own, settings.architecture, placement, state, settings.dtypes.compute, limits);
  return own.used().total();
}

}  // namespace

DecodingLimits limit_decoding(const DecodingLimits& wanted, const StepSettings& settings, int64_t gpu_bytes) {
  constexpr int64_t kCpuBytes = int64_t{1} << 30;
  // Past these, a pass is bound by its arithmetic, and more texts gain nothing.
  const int64_t most_texts = gpu_bytes > 0 ? 256 : 64;
  const int64_t bytes =
      gpu_bytes > 0 ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(gpu_bytes / 6))) : kCpuBytes;
  DecodingLimits limits = wanted;
  for (limits.texts = std::min(most_texts, divide_up(wanted.texts, settings.layout.data()));;
       limits.texts = limits.texts * 3 / 4) {
    // Twice the usual share of prompts, since the last texts of some linger.
    limits.prompts = std::min(limits.texts, 2 * divide_up(limits.texts * wanted.prompts, wanted.texts));
    if (limits.texts == 1 || decoder_bytes(settings, limits) <= bytes) return limits;
  }
}

}  // namespace trireme
