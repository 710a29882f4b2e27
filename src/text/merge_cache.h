#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace trireme {

// What recent runs of symbols merged into. Its size is fixed: a run has one slot, and evicts whatever was there.
class MergeCache {
 public:
  // Empty if the run is not held.
  std::span<const int32_t> find(std::span<const int32_t> symbols) const {
    const Slot& slot = slots_[slot_of(symbols)];
    const std::span<const int32_t> values = slot.values;
    if (!std::ranges::equal(values.first(slot.symbol_count), symbols)) return {};
    return values.subspan(slot.symbol_count, slot.id_count);
  }

  // Runs that do not fit in a slot are rare, and are not kept.
  void store(std::span<const int32_t> symbols, std::span<const int32_t> ids) {
    Slot& slot = slots_[slot_of(symbols)];
    if (symbols.size() + ids.size() > slot.values.size()) return;
    slot.symbol_count = static_cast<uint16_t>(symbols.size());
    slot.id_count = static_cast<uint16_t>(ids.size());
    std::ranges::copy(ids, std::ranges::copy(symbols, slot.values.begin()).out);
  }

 private:
  static constexpr int kSlotBits = 15;  // 4 MiB

  // A typical word lies within the first cache line.
  struct alignas(64) Slot {
    uint16_t symbol_count;
    uint16_t id_count;
    std::array<int32_t, 31> values;  // the symbols, then the ids
  };

  static size_t slot_of(std::span<const int32_t> symbols) {
    uint64_t hash = 1;
    for (const int32_t symbol : symbols) hash = (hash ^ static_cast<uint64_t>(symbol)) * 0x9e3779b97f4a7c15ULL;
    return hash >> (64 - kSlotBits);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << kSlotBits);
};

}  // namespace trireme
