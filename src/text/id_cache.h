#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace trireme {

// The ids of recent words. Its size is fixed: a word has one slot, and evicts whatever was there.
class IdCache {
 public:
  static constexpr size_t kLongestWord = 48;

  // Appends the ids of `word`, which is not empty: from the cache, or else by calling `encode()`.
  template <class Function>
  void append(std::string_view word, std::vector<int32_t>& ids, const Function& encode) {
    if (word.size() > kLongestWord) return encode();
    if (slots_.empty()) slots_.resize(size_t{1} << kSlotBits);
    const Key key = key_of(word);
    Slot& slot = slots_[hash_of(key, word.size()) >> (64 - kSlotBits)];
    const size_t first_id = key.count;
    if (slot.word_size == word.size() && holds(slot, key)) {
      for (size_t i = 0; i < slot.id_count; ++i) ids.push_back(slot.values[first_id + i]);
      return;
    }
    const size_t before = ids.size();
    encode();
    const size_t count = ids.size() - before;
    if (first_id + count > slot.values.size()) return;
    slot.word_size = static_cast<uint16_t>(word.size());
    slot.id_count = static_cast<uint16_t>(count);
    for (size_t i = 0; i < first_id; ++i) slot.values[i] = key.values[i];
    for (size_t i = 0; i < count; ++i) slot.values[first_id + i] = ids[before + i];
  }

 private:
  static constexpr int kSlotBits = 16;  // 4 MiB

  // A word's bytes, four at a time.
  struct Key {
    std::array<int32_t, kLongestWord / 4> values{};
    size_t count = 0;
  };

  // One cache line.
  struct alignas(64) Slot {
    uint16_t word_size = 0;
    uint16_t id_count = 0;
    std::array<int32_t, 15> values{};  // the word, then its ids
  };

  static Key key_of(std::string_view word) {
    Key key;
    for (; word.size() >= 4; word.remove_prefix(4)) std::memcpy(&key.values[key.count++], word.data(), 4);
    if (word.empty()) return key;
    // These three are all the bytes of a tail of one, two or three.
    const auto byte = [&](size_t at) { return int32_t{static_cast<unsigned char>(word[at])}; };
    key.values[key.count++] = byte(0) | (byte(word.size() / 2) << 8) | (byte(word.size() - 1) << 16);
    return key;
  }

  static uint64_t hash_of(const Key& key, size_t size) {
    uint64_t hash = size;
    for (size_t i = 0; i < key.count; ++i) hash = (hash ^ static_cast<uint32_t>(key.values[i])) * 0x9e3779b97f4a7c15ULL;
    return hash;
  }

  static bool holds(const Slot& slot, const Key& key) {
    for (size_t i = 0; i < key.count; ++i) {
      if (slot.values[i] != key.values[i]) return false;
    }
    return true;
  }

  std::vector<Slot> slots_;
};

}  // namespace trireme
