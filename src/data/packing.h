#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "data/sample.h"

namespace trireme {

// Shares an update's samples out over microbatches of about equal length. The result depends on the lengths
// alone, so every rank can work it out by itself.
class Packer {
 public:
  struct Limits {
    int64_t capacity;  // tokens in a microbatch
    int64_t multiple;  // the number of microbatches is a multiple of this, so some may be empty
    int64_t most_samples;
    int64_t longest_sample;
  };

  explicit Packer(const Limits& limits);

  int64_t most_microbatches() const { return always_enough(limits_.most_samples); }

  // Also gives each sample its index within the update. Allocates nothing.
  void pack(std::span<const Sample> samples);
  int64_t microbatches() const { return std::ssize(starts_) - 1; }
  std::span<const Sample> microbatch(int64_t index) const;

 private:
  int64_t always_enough(int64_t samples) const;
  bool try_to_place(std::span<const Sample> samples, int64_t count);

  Limits limits_;
  std::vector<int64_t> longest_first_;
  std::vector<int64_t> microbatch_of_;
  std::vector<std::pair<int64_t, int64_t>> loads_;  // a heap of {tokens, microbatch}
  std::vector<Sample> packed_;
  std::vector<int64_t> starts_;
};

// A microbatch as the model reads it: a flat run of tokens, in arrays of int32.
class FlatMicrobatch {
 public:
  // Token and target counts are rounded up to multiples of `granule`, so that only a few shapes occur. The filler
  // is inert: its tokens are a sample of their own, and its targets have row and id -1.
  FlatMicrobatch(int64_t capacity, int64_t granule, int64_t channels = 0);

  // With the filler.
  int64_t tokens_for(std::span<const Sample> samples) const;
  // Draws the masks of samples that have them to draw. Allocates nothing.
  void assign(std::span<const Sample> samples);

  std::vector<int32_t> ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> sample_indices;  // of each token's sample, within the update; -1 for the filler
  std::vector<int32_t> channel_ids;     // [channel][token]; 0 for the filler, and where a sample has none
  std::vector<int32_t> sample_starts;   // of each text, and the end of the last
  std::vector<int32_t> target_rows;     // the token that predicts each target
  std::vector<int32_t> target_ids;

 private:
  void add_tokens(const Sample& sample);

  int64_t granule_;
  int64_t channels_;
};

}  // namespace trireme
