#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <vector>

#include "base/pulse.h"

namespace trireme::tokenization {

// The places where a merge may apply: lowest rank first, and then leftmost.
//
// One heap would miss the cache at every level for a very long word. There, each rank has a list, which is read from
// left to right when its turn comes; only what turns up for a rank whose turn has come goes through the heap.
class MergeQueue {
 public:
  struct Entry {
    int32_t rank;
    int32_t at;
  };

  void start(size_t symbols) {
    heap_.clear();
    waiting_.clear();
    list_.clear();
    list_rank_ = symbols > kMostForOneHeap ? -1 : std::numeric_limits<int32_t>::max();
  }

  bool empty() const { return heap_.empty() && list_.empty() && waiting_.empty(); }

  void push(Entry entry) {
    if (entry.rank > list_rank_) return waiting_[entry.rank].push_back(entry.at);
    heap_.push_back(key_of(entry));
    std::ranges::push_heap(heap_, std::greater());
  }

  Entry pop() {
    if (heap_.empty() && list_.empty()) take_next_list();
    if (!list_.empty() && (heap_.empty() || key_of({list_rank_, list_.back()}) < heap_.front())) {
      const Entry entry{list_rank_, list_.back()};
      list_.pop_back();
      return entry;
    }
    std::ranges::pop_heap(heap_, std::greater());
    const uint64_t key = heap_.back();
    heap_.pop_back();
    return {static_cast<int32_t>(key >> 32), static_cast<int32_t>(key & 0xffffffffU)};
  }

 private:
  static constexpr size_t kMostForOneHeap = 16'384;

  static uint64_t key_of(Entry entry) {
    return (static_cast<uint64_t>(entry.rank) << 32) | static_cast<uint64_t>(entry.at);
  }

  void take_next_list() {
    pulse::beat();
    auto next = waiting_.extract(waiting_.begin());
    list_rank_ = next.key();
    list_ = std::move(next.mapped());
    if (!std::ranges::is_sorted(list_)) std::ranges::stable_sort(list_);
    std::ranges::reverse(list_);
  }

  std::vector<uint64_t> heap_;
  std::map<int32_t, std::vector<int32_t>> waiting_;  // by rank
  std::vector<int32_t> list_;                        // rightmost first
  int32_t list_rank_ = 0;
};

}  // namespace trireme::tokenization
