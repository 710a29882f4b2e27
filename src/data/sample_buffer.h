#pragma once

#include <cstdint>
#include <vector>

#include "data/sample.h"

namespace trireme {

// A sample's record, in memory and in a token cache. Its words are the ids, its own labels if any, the channels, and
// then the extra ones.
struct SampleEntry {
  static constexpr int32_t kOwnLabels = -1;

  int64_t offset;  // of its first word
  uint64_t hash;
  int32_t length;
  int32_t labelled;
  int32_t first_label;  // or kOwnLabels. Most samples' labels are one run of their ids, and need no room
  Prediction prediction;
  uint8_t truncated;
  uint16_t channels;
  int32_t second = 0;  // version 1 of the cache ended before these two
  int32_t extra = 0;

  int64_t words() const { return int64_t{length} * (1 + (first_label == kOwnLabels ? 1 : 0) + channels) + extra; }
  // What `hash` must be, given the sample's first word.
  uint64_t hash_with(const int32_t* first_word) const;
};
static_assert(sizeof(SampleEntry) == 40);

struct SampleBuffer {
  void add(const SampleTokens& tokens);
  void append(const SampleBuffer& more);

  std::vector<SampleEntry> entries;
  std::vector<int32_t> words;
};

}  // namespace trireme
