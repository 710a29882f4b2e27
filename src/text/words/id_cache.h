#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "base/pulse.h"
#include "text/text_span.h"

namespace trireme::tokenization {

// The ids of recent words. Its size is fixed: a word has one slot, and evicts whatever was there.
class IdCache {
 public:
  static constexpr size_t kLongestWord = 48;

  // Appends the ids of each of `words`, none of which is empty: from the cache, or else by calling `encode(word)`.
  // After each it calls `done(span)`.
  template <class Encode, class Done>
  void append(std::string_view text, std::span<const TextSpan> words, std::vector<int32_t>& ids, const Encode& encode,
              const Done& done) {
    if (slots_.empty()) slots_.resize(size_t{1} << kSlotBits);
    // Most of the time would go in waiting for slots, so those of a batch are asked for together.
    std::array<Key, kBatch> keys;
    for (size_t first = 0; first < words.size(); first += kBatch) {
      if (first % kWordsPerBeat == 0 && first > 0) pulse::beat();
      const std::span<const TextSpan> batch = words.subspan(first, std::min(kBatch, words.size() - first));
      for (size_t i = 0; i < batch.size(); ++i) {
        keys[i] = key_of(batch[i].of(text));
        __builtin_prefetch(&slots_[keys[i].slot]);
      }
      for (size_t i = 0; i < batch.size(); ++i) {
        const std::string_view word = batch[i].of(text);
        if (!find(word, keys[i], ids)) {
          const size_t before = ids.size();
          encode(word);
          store(word, keys[i], std::span(ids).subspan(before));
        }
        done(batch[i]);
      }
    }
  }

 private:
  static constexpr int kSlotBits = 16;  // 4 MiB
  static constexpr size_t kBatch = 32;
  static constexpr size_t kWordsPerBeat = size_t{1} << 20;
  static constexpr size_t kHeadSize = 16;

  using Head = std::array<uint64_t, 2>;  // with the size, it stands for a word's first bytes

  struct Key {
    Head head;
    size_t slot;
  };

  // One cache line.
  struct alignas(64) Slot {
    Head head{};
    uint16_t word_size = 0;
    uint16_t id_count = 0;
    std::array<int32_t, 11> values{};  // the ids, then the rest of the word
  };

  static uint64_t four_bytes(const char* from) {
    uint32_t value = 0;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }

  // The loads overlap, so that there is no loop whose length would be mispredicted.
  static Key key_of(std::string_view word) {
    const char* bytes = word.data();
    const size_t size = std::min(word.size(), kHeadSize);
    Head head{};
    if (size >= 4) {
      const size_t step = size / 8 * 4;
      head = {four_bytes(bytes) << 32 | four_bytes(bytes + step),
              four_bytes(bytes + size - 4) << 32 | four_bytes(bytes + size - 4 - step)};
    } else {
      const auto byte = [&](size_t at) { return uint64_t{static_cast<unsigned char>(bytes[at])}; };
      head[0] = byte(0) << 16 | byte(size / 2) << 8 | byte(size - 1);
    }
    const uint64_t end = word.size() > kHeadSize ? four_bytes(bytes + word.size() - 4) : 0;
    const uint64_t hash =
        head[0] * 0x9e3779b97f4a7c15ULL + head[1] * 0xc2b2ae3d27d4eb4fULL + (end << 8 | size) * 0x165667b19e3779f9ULL;
    return {head, hash >> (64 - kSlotBits)};
  }

  bool find(std::string_view word, const Key& key, std::vector<int32_t>& ids) const {
    const Slot& slot = slots_[key.slot];
    if (slot.word_size != word.size() || slot.head[0] != key.head[0] || slot.head[1] != key.head[1]) return false;
    if (word.size() > kHeadSize &&
        std::memcmp(&slot.values[slot.id_count], &word[kHeadSize], word.size() - kHeadSize) != 0) {
      return false;
    }
    for (size_t i = 0; i < slot.id_count; ++i) ids.push_back(slot.values[i]);
    return true;
  }

  // A word that does not fit is rare, and is not kept.
  void store(std::string_view word, const Key& key, std::span<const int32_t> ids) {
    const std::string_view rest = word.substr(std::min(word.size(), kHeadSize));
    if (word.size() > kLongestWord || ids.size_bytes() + rest.size() > sizeof(Slot::values)) return;
    Slot& slot = slots_[key.slot];
    slot.head = key.head;
    slot.word_size = static_cast<uint16_t>(word.size());
    slot.id_count = static_cast<uint16_t>(ids.size());
    std::ranges::copy(ids, slot.values.begin());
    std::memcpy(slot.values.data() + ids.size(), rest.data(), rest.size());
  }

  std::vector<Slot> slots_;
};

}  // namespace trireme::tokenization
