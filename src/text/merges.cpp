#include "text/merges.h"

#include <fmt/format.h>

#include <bit>
#include <limits>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {

Merges::Merges(const Definition& definition, const Vocabulary& vocabulary) : edges_(vocabulary.size()) {
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view text = vocabulary.text_of(id).value_or("");
    if (!text.empty()) edges_[id] = {static_cast<uint8_t>(text.front()), static_cast<uint8_t>(text.back())};
  }

  const std::vector<Definition::Merge>& merges = definition.merges;
  rules_.resize(std::bit_ceil(2 * merges.size()));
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
    const Rule rule{id_of(merges[rank].left), id_of(merges[rank].right), rank, id_of(joined)};
    rules_[slot_of(rule.left, rule.right)] = rule;
    seams_.set(edges_[rule.left].last * 256 + edges_[rule.right].first);
  }
}

size_t Merges::slot_of(int32_t left, int32_t right) const {
  const uint64_t pair = (static_cast<uint64_t>(left) << 24) | static_cast<uint64_t>(right);
  const size_t mask = rules_.size() - 1;
  size_t slot = ((pair * 0x9e3779b97f4a7c15ULL) >> 32) & mask;
  while (rules_[slot].rank != kNone && (rules_[slot].left != left || rules_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void Merges::apply(std::span<const int32_t> symbols, Workspace& workspace, std::vector<int32_t>& ids) const {
  expect(!symbols.empty() && symbols.size() < std::numeric_limits<int32_t>::max(), "a word has 1 to 2^31 symbols");
  const auto count = static_cast<int32_t>(symbols.size());
  std::vector<Workspace::Link>& chain = workspace.chain;
  MergeQueue& queue = workspace.queue;

  const auto rule_at = [&](int32_t at) {
    if (at == kNone || chain[at].next == kNone) return Rule{};
    return rules_[slot_of(chain[at].id, chain[chain[at].next].id)];
  };
  const auto enqueue = [&](int32_t at) {
    const int32_t rank = rule_at(at).rank;
    if (rank != kNone) queue.push({rank, at});
  };

  chain.clear();
  queue.start(symbols.size());
  for (int32_t at = 0; at < count; ++at) chain.push_back({symbols[at], at - 1, at + 1 < count ? at + 1 : kNone});
  for (int32_t at = 0; at < count; ++at) enqueue(at);

  while (!queue.empty()) {
    const auto [rank, at] = queue.pop();
    const Rule rule = rule_at(at);
    if (rule.rank != rank) continue;  // one of the two has been merged since

    Workspace::Link& left = chain[at];
    Workspace::Link& right = chain[left.next];
    left.id = rule.merged;
    left.next = right.next;
    right.next = kNone;
    if (left.next != kNone) chain[left.next].previous = at;
    enqueue(left.previous);
    enqueue(at);
  }
  for (int32_t at = 0; at != kNone; at = chain[at].next) ids.push_back(chain[at].id);
}

}  // namespace trireme
