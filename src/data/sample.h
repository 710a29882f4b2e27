#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace trireme {

// The label of a position that is not a target.
inline constexpr int32_t kNoTarget = -100;

// Labels are unshifted, as in Transformers: the model at position t is trained to predict labels[t + 1].
struct Sample {
  std::span<const int32_t> ids;
  std::span<const int32_t> labels;
  int64_t targets = 0;

  int64_t length() const { return std::ssize(ids); }
};

int64_t tokens_in(std::span<const Sample> samples);
int64_t targets_in(std::span<const Sample> samples);

// Tokenised samples, in the order of their files.
class SampleSet {
 public:
  // Keeps the first `max_length` tokens.
  void add(std::span<const int32_t> ids, std::span<const int32_t> labels, int64_t max_length);
  void append(const SampleSet& other);

  int64_t size() const { return std::ssize(targets_); }
  Sample operator[](int64_t index) const;

  int64_t tokens() const { return std::ssize(ids_); }
  int64_t targets() const;
  int64_t longest() const;
  int64_t truncated() const { return truncated_; }
  int64_t without_targets() const;
  int64_t bytes() const;
  // Equal for equal samples.
  uint64_t hash() const;

 private:
  std::vector<int32_t> ids_;
  std::vector<int32_t> labels_;
  std::vector<int64_t> starts_ = {0};
  std::vector<int32_t> targets_;
  int64_t truncated_ = 0;
};

}  // namespace trireme
