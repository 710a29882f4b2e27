#include "data/cutter.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"

namespace trireme {

void Cutter::add(Document document, const DocumentPart& piece, LongSamples policy) {
  length_ = (piece.first ? 0 : length_) + std::ssize(document.ids);
  if (piece.first) {
    pending_ = std::move(document);
    windowed_ = false;
  } else {
    append(document);
  }

  const int64_t frame = std::ssize(pending_.opening) + std::ssize(pending_.closing);
  const int64_t room = max_length_ - frame;
  const bool in_windows = policy == LongSamples::kWindows;
  if (room <= (in_windows ? overlap_ : 0))
    throw BadRow{fmt::format("data.max_length, {}, leaves no room for new text in a sample", max_length_), "raise it"};

  int64_t first = 0;
  for (; in_windows && std::ssize(pending_.ids) - first > room; first += room - overlap_) {
    emit(first, room, false);
    windowed_ = true;
  }
  const int64_t kept = std::min(room, std::ssize(pending_.ids) - first);
  if (!piece.last) return keep_only(first, kept);

  const bool too_long = !in_windows && length_ > room;
  if (too_long && policy == LongSamples::kRefuse) {
    throw BadRow{
        fmt::format("the sample has {}, but data.max_length is {}", count_of(length_ + frame, "token"), max_length_),
        "raise it, or set data.long_samples to truncate, windows or drop"};
  }
  if (kept + frame == 0) throw BadRow{"the row has no tokens", "remove it"};
  if (too_long && policy == LongSamples::kDrop) {
    ++dropped_;
  } else {
    emit(first, kept, too_long);
  }
}

void Cutter::append(const Document& document) {
  const auto extend = [](std::vector<int32_t>& to, const std::vector<int32_t>& more) {
    to.insert(to.end(), more.begin(), more.end());
  };
  extend(pending_.ids, document.ids);
  extend(pending_.labels, document.labels);
  for (size_t c = 0; c < pending_.channels.size(); ++c) extend(pending_.channels[c], document.channels[c]);
}

void Cutter::keep_only(int64_t first, int64_t count) {
  const auto keep = [&](std::vector<int32_t>& values) {
    values.resize(first + count);
    values.erase(values.begin(), values.begin() + first);
  };
  keep(pending_.ids);
  keep(pending_.labels);
  for (std::vector<int32_t>& channel : pending_.channels) keep(channel);
}

void Cutter::emit(int64_t first, int64_t count, bool truncated) {
  const auto framed = [&](const std::vector<int32_t>& values, int32_t filler, std::vector<int32_t>& to) {
    to.insert(to.end(), pending_.opening.size(), filler);
    to.insert(to.end(), values.begin() + first, values.begin() + first + count);
    to.insert(to.end(), pending_.closing.size(), filler);
  };
  for (auto* array : {&ids_, &labels_, &channels_}) array->clear();
  framed(pending_.ids, 0, ids_);
  std::ranges::copy(pending_.opening, ids_.begin());
  std::ranges::copy(pending_.closing, ids_.end() - std::ssize(pending_.closing));

  // The tokens that a window repeats were targets in the one before.
  framed(pending_.labels, kNoTarget, labels_);
  const int64_t seen = std::max<int64_t>(overlap_, pending_.prediction == Prediction::kNext ? 1 : 0);
  if (windowed_) std::fill_n(labels_.begin() + std::ssize(pending_.opening), std::min(seen, count), kNoTarget);

  // A channel that is not stored counts as zeros, which saves most rows of BERT half their room.
  for (const std::vector<int32_t>& channel : pending_.channels) framed(channel, 0, channels_);
  const auto is_zero = [](int32_t id) { return id == 0; };
  while (!channels_.empty() && std::ranges::all_of(std::span(channels_).last(ids_.size()), is_zero))
    channels_.resize(channels_.size() - ids_.size());

  samples_.add({ids_, labels_, channels_, pending_.prediction, truncated});
}

}  // namespace trireme
