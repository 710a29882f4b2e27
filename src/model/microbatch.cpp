#include "model/microbatch.h"

#include <algorithm>

namespace trireme {

DropMask Tokens::drop_mask(float rate, int64_t block, DropSite site) const {
  if (!draws || rate == 0) return {};
  return {rate, static_cast<uint32_t>(block) << 8 | static_cast<uint32_t>(site), draws};
}

SavedActivations::SavedActivations(Arena& arena, const Architecture& architecture, const PassSettings& settings,
                                   int tensor_degree, int64_t slab_bytes, int64_t carry_width, Tensor offloaded_inputs)
    : degree_(tensor_degree), offloaded_inputs_(offloaded_inputs) {
  const auto take = [&](DType dtype, int64_t count) { return arena.take(Use::kActivations, dtype, 1, count); };
  const int64_t tokens = settings.tokens;
  for (Tensor* array : {&room_.ids, &room_.positions, &room_.target_rows, &room_.target_ids})
    *array = take(DType::kI32, tokens + 1);
  room_.sample_starts = take(DType::kI32, std::max(tokens + 1, 2 * settings.slots));
  room_.channel_ids = take(DType::kI32, tokens * std::ssize(architecture.channels));
  room_.draws = take(DType::kI32, architecture.has_dropout() ? tokens : 0);
  room_.target_draws = take(DType::kI32, architecture.has_head_dropout() ? tokens + 1 : 0);
  room_.indices = take(DType::kI32, settings.indices);
  room_.values = take(DType::kF32, settings.values);
  slab_ = take(DType::kF32, slab_bytes / size_of(DType::kF32));
  output_ = arena.take(Use::kActivations, DType::kF32, tokens / degree_, architecture.width);
  carry_ = arena.take(Use::kActivations, DType::kF32, tokens, carry_width);
}

void SavedActivations::upload(Device& device, const TokenArrays<std::span<const int32_t>>& values,
                              const TokenCounts& counts, std::span<const float> numbers) {
  const auto put = [&](const Tensor& buffer, auto array) {
    if (array.empty()) return Tensor{};
    const Tensor used = buffer.col_range(0, std::ssize(array));
    device.upload(used, array.data());
    return used;
  };
  tokens_ = {{put(room_.ids, values.ids), put(room_.positions, values.positions),
              put(room_.sample_starts, values.sample_starts), put(room_.target_rows, values.target_rows),
              put(room_.target_ids, values.target_ids), put(room_.channel_ids, values.channel_ids),
              put(room_.draws, values.draws), put(room_.indices, values.indices),
              put(room_.target_draws, values.target_draws)},
             counts,
             put(room_.values, numbers)};
}

}  // namespace trireme
