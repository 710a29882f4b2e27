#pragma once

#include <any>
#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "model/microbatch.h"

namespace trireme {

// Under which Recompute an activation is kept for the backward pass.
enum class Keep { kAlways, kUnlessAllIsRecomputed, kWithoutRecomputation, kNever };

// How long a buffer's values must last. The arena never reuses memory, so buffers that are not alive at the same time
// are overlaid here: each lifetime has one region, as large as its largest user needs.
enum class Lifetime {
  kMicrobatch,  // until the backward pass. Each microbatch under way has a slab of these
  kBlock,
  // A residual stream [L, W] that is not kept. A block's last is read as the next block writes its first, so these
  // have a region of their own, in which two buffers are either the same or apart.
  kStream,
  kOffloaded,  // a block's input that waits on the host; see InputOffload
  kSublayer,   // one sublayer's pass, and until the next norm has read its branch
  kLinear,     // one projection's pass
  kCount,
};

// A place in a region, which Buffers::find turns into a Tensor.
struct Buffer {
  enum class Rows { kAllTokens, kLocalTokens, kOne };

  Lifetime lifetime = Lifetime::kBlock;
  int64_t offset = 0;  // in bytes
  DType dtype = DType::kF32;
  Rows rows = Rows::kOne;
  int64_t cols = 0;  // 0 for none

  explicit operator bool() const { return cols > 0; }
};

// The memory of a rank's blocks. Layers reserve theirs as they are built; `allocate` then takes it from the arena.
class Buffers {
 public:
  Buffers(Arena& arena, const PassSettings& settings, int tensor_degree);

  Device& device() const { return arena_.device(); }

  // What is reserved after this overlays what was reserved with that lifetime before.
  void begin(Lifetime lifetime) { region(lifetime).used = 0; }
  // A block that has no backward pass keeps nothing.
  // `place` is its place in its range.
  void begin_block(bool has_backward, int64_t place);

  // With no dtype, a buffer has that of the matmuls. These two are [T, cols] and [L, cols].
  Buffer activation(Keep keep, int64_t cols, std::optional<DType> dtype = {});
  Buffer local_activation(Keep keep, int64_t cols, std::optional<DType> dtype = {});
  // [1, size], whatever the microbatch's tokens
  Buffer flat_activation(Keep keep, int64_t size, std::optional<DType> dtype = {});
  // [L, width] fp32
  Buffer stream(Keep keep, int64_t width);
  Buffer block_input(int64_t width);
  // [T, cols], [L, cols] and [1, size]
  Buffer scratch(int64_t cols, Lifetime lifetime = Lifetime::kSublayer);
  Buffer local_scratch(int64_t cols, Lifetime lifetime = Lifetime::kSublayer, std::optional<DType> dtype = {});
  Buffer flat_scratch(int64_t size, std::optional<DType> dtype = {});
  // What a layer keeps of the texts from one pass to the next: [cache rows, cols], and [slots * rows, cols].
  Tensor decoding_cache(int64_t cols) {
    return arena_.take(Use::kActivations, settings_.dtype, settings_.cache_rows, cols);
  }
  Tensor decoding_state(int64_t rows, int64_t cols, std::optional<DType> dtype = {});
  // One slot's rows of such a state.
  Tensor slot_of(const Tensor& state, int64_t slot) const {
    return state ? state.row_range(state.rows / settings_.slots * slot, state.rows / settings_.slots) : state;
  }
  void copy_states(int64_t to_slot, int64_t from_slot) const;

  // A table of fp32 or int32 that `upload_constants` fills. All who ask with an equal key share one.
  template <class Key, class Values>
  Tensor constant(const Key& key, int64_t rows, int64_t cols, Values values) {
    constexpr DType kType = std::is_same_v<decltype(values()), std::vector<int32_t>> ? DType::kI32 : DType::kF32;
    for (const Constant& known : constants_) {
      if (const auto* other = std::any_cast<Key>(&known.key); other != nullptr && *other == key) return known.tensor;
    }
    constants_.push_back({key, arena_.take(Use::kWorkspace, kType, rows, cols),
                          [values](Device& device, const Tensor& to) { device.upload(to, values().data()); }});
    return constants_.back().tensor;
  }

  // [1, cols] in the matmuls' dtype, once the constants are uploaded.
  Tensor zeros(int64_t cols);

  // After the last reservation.
  void allocate();
  int64_t slab_bytes() const { return region(Lifetime::kMicrobatch).size; }
  void upload_constants() const;

  // With the rows that the microbatch uses; "not given" for a buffer that was never reserved.
  Tensor find(const Buffer& buffer, const SavedActivations& microbatch) const;

 private:
  struct Region {
    int64_t used = 0;
    int64_t size = 0;
    uintptr_t address = 0;
  };

  struct Constant {
    std::any key;
    Tensor tensor;
    std::function<void(Device&, const Tensor&)> upload;
  };

  Region& region(Lifetime lifetime) { return regions_[static_cast<size_t>(lifetime)]; }
  const Region& region(Lifetime lifetime) const { return regions_[static_cast<size_t>(lifetime)]; }
  Lifetime lifetime_of(Keep keep, Lifetime unless_kept) const;
  int64_t row_count(Buffer::Rows rows, int64_t tokens) const;
  Buffer reserve(Lifetime lifetime, Buffer::Rows rows, int64_t cols, std::optional<DType> dtype);

  Arena& arena_;
  PassSettings settings_;
  int degree_;
  bool block_has_backward_ = false;
  int64_t block_place_ = 0;
  std::array<Region, static_cast<size_t>(Lifetime::kCount)> regions_;
  std::vector<Constant> constants_;
  std::vector<Tensor> states_;
};

}  // namespace trireme
