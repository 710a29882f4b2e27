#include "data/sample_buffer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"

namespace trireme {

uint64_t SampleEntry::hash_with(const int32_t* first_word) const {
  const std::array<int32_t, 7> all = {length,   labelled, first_label, static_cast<int32_t>(prediction),
                                      channels, second,   extra};
  // Checkpoints store these hashes, so a sample that has neither of the last two keeps the one that it always had.
  const std::span shape = std::span(all).first(second == 0 && extra == 0 ? 5 : 7);
  return hash_of(std::as_bytes(std::span(first_word, words())), hash_of(std::as_bytes(shape)));
}

void SampleBuffer::append(const SampleBuffer& more) {
  for (SampleEntry entry : more.entries) {
    entry.offset += std::ssize(words);
    entries.push_back(entry);
  }
  words.insert(words.end(), more.words.begin(), more.words.end());
}

void SampleBuffer::add(const SampleTokens& tokens) {
  const auto ids = tokens.ids;
  const auto labels = tokens.labels;
  expect(!ids.empty() && ids.size() == labels.size() && tokens.channels.size() % ids.size() == 0,
         "a sample has a label, and an id in each channel, for each of its tokens");

  // Nothing comes before a causal sample's first token, so its label never counts.
  const auto counted = labels.subspan(tokens.prediction == Prediction::kNext ? 1 : 0);
  const int64_t labelled = std::ssize(counted) - std::ranges::count(counted, kNoTarget);
  const int64_t first = std::ranges::find_if(labels, [](int32_t label) { return label != kNoTarget; }) - labels.begin();
  const bool one_run = first + std::ssize(counted) >= std::ssize(labels) &&
                       std::ranges::equal(labels.subspan(first, labelled), ids.subspan(first, labelled));

  SampleEntry entry{.offset = std::ssize(words),
                    .length = static_cast<int32_t>(ids.size()),
                    .labelled = static_cast<int32_t>(labelled),
                    .first_label = one_run ? static_cast<int32_t>(first) : SampleEntry::kOwnLabels,
                    .prediction = tokens.prediction,
                    .truncated = static_cast<uint8_t>(tokens.truncated),
                    .channels = static_cast<uint16_t>(tokens.channels.size() / ids.size()),
                    .second = tokens.second,
                    .extra = static_cast<int32_t>(tokens.extra.size())};
  words.insert(words.end(), ids.begin(), ids.end());
  if (!one_run) words.insert(words.end(), labels.begin(), labels.end());
  words.insert(words.end(), tokens.channels.begin(), tokens.channels.end());
  words.insert(words.end(), tokens.extra.begin(), tokens.extra.end());
  entry.hash = entry.hash_with(words.data() + entry.offset);
  entries.push_back(entry);
}

}  // namespace trireme
