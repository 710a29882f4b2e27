#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace trireme::tokenization {

// Maps texts to numbers from 0 up, and finds those with which a longer text begins.
class Trie {
 public:
  static constexpr int32_t kNone = -1;

  struct Prefix {
    int32_t value = kNone;
    size_t size = 0;
  };

  // A key that is there already keeps its value. An empty one is ignored.
  void add(std::string_view key, int32_t value);

  // Calls `found(Prefix)` for each, shortest first.
  template <class Function>
  void for_each_prefix(std::string_view text, const Function& found) const {
    int32_t node = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      const Edge& edge = edges_[slot_of(node, text[at])];
      if (edge.parent == kNone) return;
      if (edge.value != kNone) found(Prefix{edge.value, at + 1});
      node = edge.child;
    }
  }

  Prefix longest_prefix(std::string_view text) const {
    Prefix longest;
    for_each_prefix(text, [&](Prefix prefix) { longest = prefix; });
    return longest;
  }

 private:
  struct Edge {
    int32_t parent = kNone;
    int32_t child = kNone;
    int32_t value = kNone;  // of the child
    char byte = 0;
  };

  // The slot that holds the edge, or the free one where it belongs.
  size_t slot_of(int32_t parent, char byte) const {
    const uint64_t key = (static_cast<uint64_t>(parent) << 8) | static_cast<unsigned char>(byte);
    const size_t mask = edges_.size() - 1;
    size_t slot = ((key * 0x9e3779b97f4a7c15ULL) >> 32) & mask;
    while (edges_[slot].parent != kNone && (edges_[slot].parent != parent || edges_[slot].byte != byte)) {
      slot = (slot + 1) & mask;
    }
    return slot;
  }

  void make_room(size_t more);

  std::vector<Edge> edges_ = std::vector<Edge>(16);  // by the hash of parent and byte, with linear probing
  int32_t nodes_ = 1;
};

}  // namespace trireme::tokenization
