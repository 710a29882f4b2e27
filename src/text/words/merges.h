#pragma once

#include <bitset>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "text/words/merge_queue.h"
#include "text/words/vocabulary.h"

namespace trireme::tokenization {

// BPE's ranked rules, each of which turns two neighbouring tokens into one.
class Merges {
 public:
  struct Workspace {
    struct Link {
      int32_t id;
      int32_t rank;  // of the rule for this and the next
      int32_t previous;
      int32_t next;
    };
    std::vector<Link> chain;
    MergeQueue queue;
  };

  Merges(const Definition& definition, const Vocabulary& vocabulary);

  // False if these neighbours can never end up in one token, whatever stands around them: no rule has a left side
  // that ends as `left` does and a right side that begins as `right` does.
  bool may_join(int32_t left, int32_t right) const { return seams_[edges_[left].last * 256 + edges_[right].first]; }

  // Applies the first rule that fits, leftmost first, until none does, and appends what remains. It spoils `symbols`.
  void apply(std::span<int32_t> symbols, Workspace& workspace, std::vector<int32_t>& ids) const;

 private:
  static constexpr int32_t kNone = -1;
  static constexpr int32_t kNoRank = std::numeric_limits<int32_t>::max();
  static constexpr size_t kMostToScan = 48;

  struct Rule {
    int32_t left;
    int32_t right;
    int32_t rank;
  };
  struct EdgeBytes {
    uint8_t first = 0;
    uint8_t last = 0;
  };
  struct Place {
    size_t slot;  // that holds the pair's rule, or the free one where it belongs
    uint8_t tag;
  };

  Place place_of(int32_t left, int32_t right) const;
  int32_t rank_of(int32_t left, int32_t right) const;
  void apply_by_scanning(std::span<int32_t> symbols, std::vector<int32_t>& ids) const;
  void apply_by_queue(std::span<const int32_t> symbols, Workspace& workspace, std::vector<int32_t>& ids) const;

  std::vector<Rule> rules_;  // by the hash of their pair, with linear probing
  // A byte of each slot's hash, or 0 if it is free. They fit in the cache, and settle most pairs that have no rule.
  std::vector<uint8_t> tags_;
  std::vector<int32_t> results_;  // by rank
  std::vector<EdgeBytes> edges_;  // of each token's spelling, by id
  std::bitset<size_t{256} * 256> seams_;
};

}  // namespace trireme::tokenization
