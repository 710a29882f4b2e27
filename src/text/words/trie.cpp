#include "text/words/trie.h"

#include <bit>
#include <utility>

namespace trireme::tokenization {

void Trie::add(std::string_view key, int32_t value) {
  make_room(key.size());
  int32_t node = 0;
  for (size_t at = 0; at < key.size(); ++at) {
    Edge& edge = edges_[slot_of(node, key[at])];
    if (edge.parent == kNone) edge = {.parent = node, .child = nodes_++, .byte = key[at]};
    if (at + 1 == key.size() && edge.value == kNone) edge.value = value;
    node = edge.child;
  }
}

void Trie::make_room(size_t more) {
  const size_t wanted = 2 * (nodes_ + more);
  if (wanted <= edges_.size()) return;
  for (const Edge& edge : std::exchange(edges_, std::vector<Edge>(std::bit_ceil(wanted)))) {
    if (edge.parent != kNone) edges_[slot_of(edge.parent, edge.byte)] = edge;
  }
}

}  // namespace trireme::tokenization
