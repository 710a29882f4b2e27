#include "text/words/merges.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/wording.h"

namespace trireme::tokenization {

Merges::Merges(const Definition& definition, const Vocabulary& vocabulary) : edges_(vocabulary.size()) {
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view text = vocabulary.text_of(id).value_or("");
    if (!text.empty()) edges_[id] = {static_cast<uint8_t>(text.front()), static_cast<uint8_t>(text.back())};
  }

  const std::vector<Definition::Merge>& merges = definition.merges;
  rules_.resize(std::bit_ceil(2 * merges.size()));
  tags_.resize(rules_.size());
  std::string joined;
  for (int32_t rank = 0; rank < std::ssize(merges); ++rank) {
    const auto id_of = [&](std::string_view text) {
      const std::optional<int32_t> id = vocabulary.find(text);
      if (!id) {
        throw InputError(definition.place_of_merge(rank),
                         fmt::format("{} is not in {}", json_string(shorten(text)),
                                     definition.is_converted ? "the vocabulary" : "model.vocab"),
                         kBrokenTokenizerRemedy);
      }
      return *id;
    };
    joined.assign(merges[rank].left).append(merges[rank].right);
    const Rule rule{id_of(merges[rank].left), id_of(merges[rank].right), rank};
    const Place place = place_of(rule.left, rule.right);
    rules_[place.slot] = rule;
    tags_[place.slot] = place.tag;
    results_.push_back(id_of(joined));
    seams_.set(edges_[rule.left].last * 256 + edges_[rule.right].first);
  }
}

inline Merges::Place Merges::place_of(int32_t left, int32_t right) const {
  const uint64_t hash = ((static_cast<uint64_t>(left) << 24) | static_cast<uint64_t>(right)) * 0x9e3779b97f4a7c15ULL;
  const auto tag = static_cast<uint8_t>((hash >> 56) | 1);
  const size_t mask = rules_.size() - 1;
  size_t slot = (hash >> 32) & mask;
  while (tags_[slot] != 0 && (tags_[slot] != tag || rules_[slot].left != left || rules_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return {slot, tag};
}

inline int32_t Merges::rank_of(int32_t left, int32_t right) const {
  const size_t slot = place_of(left, right).slot;
  return tags_[slot] == 0 ? kNoRank : rules_[slot].rank;
}

void Merges::apply(std::span<int32_t> symbols, Workspace& workspace, std::vector<int32_t>& ids) const {
  if (symbols.size() <= kMostToScan) return apply_by_scanning(symbols, ids);
  apply_by_queue(symbols, workspace, ids);
}

// Quadratic, and quicker than a queue for a word of ordinary length.
void Merges::apply_by_scanning(std::span<int32_t> symbols, std::vector<int32_t>& ids) const {
  std::array<int32_t, kMostToScan> ranks;  // of each symbol with the next
  size_t count = symbols.size();
  for (size_t at = 0; at + 1 < count; ++at) ranks[at] = rank_of(symbols[at], symbols[at + 1]);
  while (count > 1) {
    uint64_t best = std::numeric_limits<uint64_t>::max();
    for (size_t at = 0; at + 1 < count; ++at) best = std::min(best, static_cast<uint64_t>(ranks[at]) << 32 | at);
    const size_t at = best & 0xffffffffU;
    if (ranks[at] == kNoRank) break;
    symbols[at] = results_[ranks[at]];
    --count;
    for (size_t later = at + 1; later < count; ++later) symbols[later] = symbols[later + 1];
    for (size_t later = at + 1; later + 1 < count; ++later) ranks[later] = ranks[later + 1];
    if (at > 0) ranks[at - 1] = rank_of(symbols[at - 1], symbols[at]);
    if (at + 1 < count) ranks[at] = rank_of(symbols[at], symbols[at + 1]);
  }
  for (const int32_t id : symbols.first(count)) ids.push_back(id);
}

void Merges::apply_by_queue(std::span<const int32_t> symbols, Workspace& workspace, std::vector<int32_t>& ids) const {
  expect(symbols.size() < std::numeric_limits<int32_t>::max(), "a word has fewer than 2^31 symbols");
  const auto count = static_cast<int32_t>(symbols.size());
  std::vector<Workspace::Link>& chain = workspace.chain;
  MergeQueue& queue = workspace.queue;
  const auto enqueue = [&](int32_t at) {
    Workspace::Link& link = chain[at];
    link.rank = link.next == kNone ? kNoRank : rank_of(link.id, chain[link.next].id);
    if (link.rank != kNoRank) queue.push({link.rank, at});
  };

  chain.resize(count);
  queue.start(symbols.size());
  for (int32_t at = 0; at < count; ++at) chain[at] = {symbols[at], kNoRank, at - 1, at + 1 < count ? at + 1 : kNone};
  for (int32_t at = 0; at < count; ++at) enqueue(at);

  while (!queue.empty()) {
    const auto [rank, at] = queue.pop();
    Workspace::Link& left = chain[at];
    if (left.rank != rank) continue;  // one of the two has been merged since
    Workspace::Link& right = chain[left.next];
    left.id = results_[rank];
    left.next = right.next;
    right.rank = kNoRank;
    if (left.next != kNone) chain[left.next].previous = at;
    if (left.previous != kNone) enqueue(left.previous);
    enqueue(at);
  }
  for (int32_t at = 0; at != kNone; at = chain[at].next) ids.push_back(chain[at].id);
}

}  // namespace trireme::tokenization
