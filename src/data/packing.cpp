#include "data/packing.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/tensor.h"
#include "data/masking.h"

namespace trireme {

Packer::Packer(const Limits& limits) : limits_(limits) {
  expect(limits.longest_sample > 0 && limits.longest_sample <= limits.capacity, "a microbatch holds any one sample");
  longest_first_.reserve(limits.most_samples);
  microbatch_of_.reserve(limits.most_samples);
  packed_.reserve(limits.most_samples);
  loads_.reserve(most_microbatches());
  starts_.reserve(most_microbatches() + 1);
}

// With this many, some microbatch always has room for one more sample of the longest length.
int64_t Packer::always_enough(int64_t samples) const {
  return round_up(divide_up(std::max<int64_t>(samples, 1), limits_.capacity / limits_.longest_sample),
                  limits_.multiple);
}

// Longest sample first, each into the emptiest microbatch.
bool Packer::try_to_place(std::span<const Sample> samples, int64_t count) {
  loads_.clear();
  for (int64_t i = 0; i < count; ++i) loads_.emplace_back(0, i);
  for (const int64_t sample : longest_first_) {
    std::ranges::pop_heap(loads_, std::greater());
    loads_.back().first += samples[sample].length();
    if (loads_.back().first > limits_.capacity) return false;
    microbatch_of_[sample] = loads_.back().second;
    std::ranges::push_heap(loads_, std::greater());
  }
  return true;
}

void Packer::pack(std::span<const Sample> samples) {
  longest_first_.resize(samples.size());
  microbatch_of_.resize(samples.size());
  std::iota(longest_first_.begin(), longest_first_.end(), 0);
  std::ranges::sort(longest_first_, {}, [&](int64_t i) { return std::pair(-samples[i].length(), i); });

  const int64_t enough = always_enough(std::ssize(samples));
  int64_t count = round_up(divide_up(std::max<int64_t>(tokens_in(samples), 1), limits_.capacity), limits_.multiple);
  while (!try_to_place(samples, count)) {
    expect(count < enough, "no sample is longer than was announced");
    count = std::min(enough, round_up(count + 1 + count / 32, limits_.multiple));
  }

  // A counting sort by microbatch, from the back, which keeps the samples' order.
  starts_.assign(count + 1, 0);
  for (const int64_t microbatch : microbatch_of_) ++starts_[microbatch];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  packed_.resize(samples.size());
  for (int64_t i = std::ssize(samples) - 1; i >= 0; --i) {
    Sample& packed = packed_[--starts_[microbatch_of_[i]]];
    packed = samples[i];
    packed.index = static_cast<int32_t>(i);
  }
}

std::span<const Sample> Packer::microbatch(int64_t index) const {
  return std::span(packed_).subspan(starts_[index], starts_[index + 1] - starts_[index]);
}

FlatMicrobatch::FlatMicrobatch(int64_t capacity, int64_t granule, int64_t channels)
    : granule_(granule), channels_(channels) {
  for (auto* array : {&ids, &positions, &sample_indices, &sample_starts, &target_rows, &target_ids})
    array->reserve(capacity + 1);
  channel_ids.reserve(channels * capacity);
}

// An empty microbatch still has tokens, because its rank must take part in every collective.
int64_t FlatMicrobatch::tokens_for(std::span<const Sample> samples) const {
  return round_up(std::max<int64_t>(tokens_in(samples), 1), granule_);
}

void FlatMicrobatch::add_tokens(const Sample& sample) {
  const int32_t shift = sample.prediction == Prediction::kNext ? 1 : 0;
  TokenWalk walk(sample);
  for (int32_t t = 0; t < sample.length(); ++t) {
    const TokenWalk::Token token = walk.next();
    const int32_t position = t >= sample.second ? t - sample.second : t;
    if (position == 0) sample_starts.push_back(static_cast<int32_t>(ids.size()));
    if (token.label != kNoTarget && position >= shift) {
      target_rows.push_back(static_cast<int32_t>(ids.size()) - shift);
      target_ids.push_back(token.label);
    }
    ids.push_back(token.id);
    positions.push_back(position);
    sample_indices.push_back(sample.index);
  }
}

void FlatMicrobatch::assign(std::span<const Sample> samples) {
  for (auto* array : {&ids, &positions, &sample_indices, &sample_starts, &target_rows, &target_ids}) array->clear();
  const auto next_row = [&] { return static_cast<int32_t>(ids.size()); };
  const int64_t tokens = tokens_for(samples);
  channel_ids.assign(channels_ * tokens, 0);

  for (const Sample& sample : samples) {
    for (int64_t c = 0; c < std::min(channels_, std::ssize(sample.channels) / sample.length()); ++c) {
      std::ranges::copy(sample.channels.subspan(c * sample.length(), sample.length()),
                        channel_ids.begin() + c * tokens + next_row());
    }
    add_tokens(sample);
  }

  if (next_row() < tokens) sample_starts.push_back(next_row());
  ids.resize(tokens, 0);
  positions.resize(tokens, 0);
  sample_indices.resize(tokens, -1);
  sample_starts.push_back(next_row());
  target_rows.resize(round_up(std::ssize(target_rows), granule_), -1);
  target_ids.resize(target_rows.size(), -1);
}

}  // namespace trireme
