#include "data/sample.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"

namespace trireme {

int64_t tokens_in(std::span<const Sample> samples) {
  int64_t tokens = 0;
  for (const Sample& sample : samples) tokens += sample.length();
  return tokens;
}

int64_t targets_in(std::span<const Sample> samples) {
  int64_t targets = 0;
  for (const Sample& sample : samples) targets += sample.targets;
  return targets;
}

void SampleSet::add(std::span<const int32_t> ids, std::span<const int32_t> labels, int64_t max_length) {
  expect(!ids.empty() && ids.size() == labels.size(), "a sample has a label for each of its tokens");
  const int64_t length = std::min(std::ssize(ids), max_length);
  truncated_ += length < std::ssize(ids) ? 1 : 0;
  ids_.insert(ids_.end(), ids.begin(), ids.begin() + length);
  labels_.insert(labels_.end(), labels.begin(), labels.begin() + length);
  starts_.push_back(tokens());
  targets_.push_back(
      static_cast<int32_t>(length - 1 - std::count(labels.begin() + 1, labels.begin() + length, kNoTarget)));
}

void SampleSet::append(const SampleSet& other) {
  for (int64_t i = 1; i <= other.size(); ++i) starts_.push_back(tokens() + other.starts_[i]);
  ids_.insert(ids_.end(), other.ids_.begin(), other.ids_.end());
  labels_.insert(labels_.end(), other.labels_.begin(), other.labels_.end());
  targets_.insert(targets_.end(), other.targets_.begin(), other.targets_.end());
  truncated_ += other.truncated_;
}

Sample SampleSet::operator[](int64_t index) const {
  const int64_t length = starts_[index + 1] - starts_[index];
  return {std::span(ids_).subspan(starts_[index], length), std::span(labels_).subspan(starts_[index], length),
          targets_[index]};
}

int64_t SampleSet::targets() const { return std::accumulate(targets_.begin(), targets_.end(), int64_t{0}); }

int64_t SampleSet::longest() const {
  int64_t most = 0;
  for (int64_t i = 0; i < size(); ++i) most = std::max(most, starts_[i + 1] - starts_[i]);
  return most;
}

int64_t SampleSet::without_targets() const { return std::ranges::count(targets_, 0); }

int64_t SampleSet::bytes() const { return 2 * tokens() * 4 + size() * (8 + 4); }

uint64_t SampleSet::hash() const {
  return hash_of(std::as_bytes(std::span(ids_)),
                 hash_of(std::as_bytes(std::span(labels_)), hash_of(std::as_bytes(std::span(starts_)))));
}

}  // namespace trireme
