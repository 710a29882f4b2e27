#include "train/generate_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/machine.h"
#include "base/wording.h"
#include "device/cpu/cpu_device.h"
#include "device/trace/trace_device.h"
#include "plan/resolve.h"

namespace trireme {
namespace {

int64_t decoder_bytes(const Architecture& architecture, DType dtype, int64_t positions) {
  TraceDevice trace;
  Arena arena(trace, Arena::kUnlimited);
  const Decoder decoder(architecture, dtype, positions, arena);
  const int64_t bytes = arena.used().total();
  if (const MemoryLimit limit = available_memory(); bytes > limit.bytes) {
    throw MemoryError("",
                      fmt::format("the model needs {} on a host that has {} ({})", format_bytes(bytes),
                                  format_bytes(limit.bytes), limit.source),
                      "use --precision bf16 and fewer --max-tokens, or a larger machine");
  }
  return bytes;
}

}  // namespace

LoadedModel::LoadedModel(const Job& job, Inputs& inputs)
    : inputs_(inputs), device_(make_cpu_device()), dtype_(resolve_precision(job, device_->info().fast_bf16)) {}

void LoadedModel::reserve(int64_t positions) {
  if (positions <= positions_) return;
  const Architecture& architecture = inputs_.architecture();
  positions = std::min(std::max(positions, 2 * positions_), architecture.max_positions);
  positions_ = 0;  // in case loading fails
  seen_.clear();
  decoder_.reset();
  arena_.reset();
  arena_.emplace(*device_, decoder_bytes(architecture, dtype_, positions));
  decoder_.emplace(architecture, dtype_, positions, *arena_);
  decoder_->load(*inputs_.weights());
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
