#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

#include "text/merge_queue.h"
#include "text/vocabulary.h"

namespace trireme {

// BPE's ranked rules, each of which turns two neighbouring tokens into one.
class Merges {
 public:
  struct Workspace {
    struct Link {
      int32_t id;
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

  // Applies the first rule that fits, leftmost first, until none does, and appends what remains.
  void apply(std::span<const int32_t> symbols, Workspace& workspace, std::vector<int32_t>& ids) const;

 private:
  static constexpr int32_t kNone = -1;

  struct Rule {
    int32_t left = kNone;
    int32_t right = kNone;
    int32_t rank = kNone;
    int32_t merged = kNone;
  };
  struct EdgeBytes {
    uint8_t first = 0;
    uint8_t last = 0;
  };

  // The slot that holds the pair's rule, or the free one where it belongs.
  size_t slot_of(int32_t left, int32_t right) const;

  std::vector<Rule> rules_;       // by the hash of their pair, with linear probing
  std::vector<EdgeBytes> edges_;  // of each token's spelling, by id
  std::bitset<size_t{256} * 256> seams_;
};

}  // namespace trireme
