#include "model/buffers.h"

#include <algorithm>

namespace trireme {

using Rows = Buffer::Rows;

Buffers::Buffers(Arena& arena, const PassSettings& settings, int tensor_degree)
    : arena_(arena), settings_(settings), degree_(tensor_degree) {}

void Buffers::begin_block(bool has_backward, int64_t place) {
  block_place_ = place;
  block_has_backward_ = has_backward;
  begin(Lifetime::kBlock);
  begin(Lifetime::kStream);
}

Lifetime Buffers::lifetime_of(Keep keep, Lifetime unless_kept) const {
  const bool is_kept = keep == Keep::kAlways ||
                       (keep == Keep::kUnlessAllIsRecomputed && settings_.recompute < Recompute::kFull) ||
                       (keep == Keep::kWithoutRecomputation && settings_.recompute == Recompute::kNone);
  return block_has_backward_ && is_kept ? Lifetime::kMicrobatch : unless_kept;
}

int64_t Buffers::row_count(Rows rows, int64_t tokens) const {
  return rows == Rows::kOne ? 1 : tokens / (rows == Rows::kLocalTokens ? degree_ : 1);
}

Buffer Buffers::reserve(Lifetime lifetime, Rows rows, int64_t cols, std::optional<DType> dtype) {
  Region& home = region(lifetime);
  const Buffer buffer{lifetime, home.used, dtype.value_or(settings_.dtype), rows, cols};
  home.used += round_up(row_count(rows, settings_.tokens) * cols * size_of(buffer.dtype), Arena::kAlignment);
  home.size = std::max(home.size, home.used);
  return buffer;
}

Buffer Buffers::activation(Keep keep, int64_t cols, std::optional<DType> dtype) {
  return reserve(lifetime_of(keep, Lifetime::kBlock), Rows::kAllTokens, cols, dtype);
}

Buffer Buffers::local_activation(Keep keep, int64_t cols, std::optional<DType> dtype) {
  return reserve(lifetime_of(keep, Lifetime::kBlock), Rows::kLocalTokens, cols, dtype);
}

Buffer Buffers::flat_activation(Keep keep, int64_t size, std::optional<DType> dtype) {
  return reserve(lifetime_of(keep, Lifetime::kBlock), Rows::kOne, size, dtype);
}

Buffer Buffers::stream(Keep keep, int64_t width) {
  return reserve(lifetime_of(keep, Lifetime::kStream), Rows::kLocalTokens, width, DType::kF32);
}

// A range's own input stays, since the embedding or the pipeline uses it too.
Buffer Buffers::block_input(int64_t width) {
  if (settings_.recompute != Recompute::kOffload || !block_has_backward_ || block_place_ == 0)
    return stream(Keep::kAlways, width);
  begin(Lifetime::kOffloaded);
  const Buffer even = reserve(Lifetime::kOffloaded, Rows::kLocalTokens, width, DType::kF32);
  return block_place_ % 2 == 0 ? even : reserve(Lifetime::kOffloaded, Rows::kLocalTokens, width, DType::kF32);
}

Buffer Buffers::scratch(int64_t cols, Lifetime lifetime) { return reserve(lifetime, Rows::kAllTokens, cols, {}); }

Buffer Buffers::local_scratch(int64_t cols, Lifetime lifetime, std::optional<DType> dtype) {
  return reserve(lifetime, Rows::kLocalTokens, cols, dtype);
}

Buffer Buffers::flat_scratch(int64_t size, std::optional<DType> dtype) {
  return reserve(Lifetime::kSublayer, Rows::kOne, size, dtype);
}

Tensor Buffers::decoding_state(int64_t rows, int64_t cols, std::optional<DType> dtype) {
  return states_.emplace_back(
      arena_.take(Use::kActivations, dtype.value_or(settings_.dtype), settings_.slots * rows, cols));
}

void Buffers::copy_states(int64_t to_slot, int64_t from_slot) const {
  for (const Tensor& state : states_) device().run(op::Copy{slot_of(state, to_slot), slot_of(state, from_slot)});
}

Tensor Buffers::zeros(int64_t cols) {
  Tensor zeros = constant(cols, 1, cols, [cols] { return std::vector<float>(cols); });
  zeros.dtype = settings_.dtype;  // they are the same bytes in any
  return zeros;
}

void Buffers::allocate() {
  const auto take = [&](Lifetime lifetime, Use use) {
    region(lifetime).address = arena_.take(use, DType::kF32, 1, region(lifetime).size / size_of(DType::kF32)).address;
  };
  take(Lifetime::kBlock, Use::kActivations);
  take(Lifetime::kStream, Use::kActivations);
  take(Lifetime::kOffloaded, Use::kActivations);
  take(Lifetime::kSublayer, Use::kWorkspace);
  take(Lifetime::kLinear, Use::kWorkspace);
}

void Buffers::upload_constants() const {
  for (const Constant& constant : constants_) constant.upload(device(), constant.tensor);
}

Tensor Buffers::find(const Buffer& buffer, const SavedActivations& microbatch) const {
  if (!buffer) return {};
  const uintptr_t base = buffer.lifetime == Lifetime::kMicrobatch ? microbatch.slab() : region(buffer.lifetime).address;
  const int64_t rows = row_count(buffer.rows, microbatch.tokens().count());
  return {base + buffer.offset, buffer.dtype, Place::kDevice, rows, buffer.cols, buffer.cols};
}

}  // namespace trireme
