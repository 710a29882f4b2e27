#include "data/encoding/cutter.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/wording.h"
#include "data/rows/row.h"

namespace trireme {
namespace {

// The tokens [begin, end) of a packed row, as a row of their own.
Document part_of(const Document& packed, size_t begin, size_t end) {
  const auto part = [&](const std::vector<int32_t>& values) {
    return std::vector(values.data() + begin, values.data() + end);
  };
  Document document{.ids = part(packed.ids),
                    .labels = part(packed.labels),
                    .prediction = packed.prediction,
                    .has_answers = packed.has_answers,
                    .end_if_cut = packed.end_if_cut};
  for (const std::vector<int32_t>& channel : packed.channels) document.channels.push_back(part(channel));
  if (document.prediction == Prediction::kNext) document.labels.front() = kNoTarget;
  return document;
}

bool is_target_label(int32_t label) { return label != kNoTarget; }

}  // namespace

void Cutter::add(Document document, const DocumentPart& piece, bool running) {
  if (settings_.use != RowUse::kImitation) return add_texts(std::move(document));
  if (running) document.has_answers = false;
  const LongSamples policy = policy_for(document, running);
  if (options_.drop_empty && document.has_empty_part) {
    ++report_.empty;
  } else if (options_.join_rows > 0) {
    join(std::move(document), piece);
  } else if (document.borders.empty()) {
    cut(std::move(document), piece, policy);
  } else if (!piece.first || !piece.last) {
    throw BadRow{"the borders of samples cannot be read from a flat array",
                 "store it as [rows, length], or name the array of borders in data.ignore"};
  } else {
    // Each sample goes its own way, and is packed again. One with no target is the row's padding.
    size_t begin = 0;
    document.borders.push_back(document.ids.size());
    for (const size_t end : document.borders) {
      Document sample = part_of(document, std::exchange(begin, end), end);
      if (std::ranges::any_of(sample.labels, is_target_label)) cut(std::move(sample), {}, policy);
    }
  }
}

LongSamples Cutter::policy_for(const Document& document, bool running) const {
  using enum LongSamples;
  if (options_.long_samples == kAuto) return document.has_answers ? kDrop : kWindows;
  if (options_.long_samples == kTruncateRows) return running ? kWindows : kTruncate;
  return options_.long_samples;
}

void Cutter::finish() {
  if (options_.join_rows == 0) return;
  report_.left_over += std::ssize(pending_.ids);
  pending_ = {};
  joined_ = 0;
}

void Cutter::cut(Document document, const DocumentPart& piece, LongSamples policy) {
  const int64_t overlap = options_.window_overlap;
  length_ = (piece.first ? 0 : length_) + std::ssize(document.ids);
  if (piece.first) {
    pending_ = std::move(document);
    windowed_ = false;
  } else {
    append(document);
  }

  const int64_t frame = std::ssize(pending_.opening) + std::ssize(pending_.closing);
  const int64_t max_length = settings_.limit_for(!pending_.has_answers);
  const int64_t room = max_length - frame;
  const bool in_windows = policy == LongSamples::kWindows;
  if (room <= (in_windows ? overlap : 0))
    throw BadRow{fmt::format("data.max_length, {}, leaves no room for new text in a sample", max_length), "raise it"};

  int64_t first = 0;
  for (; in_windows && std::ssize(pending_.ids) - first > room; first += room - overlap) {
    emit(first, room, false);
    windowed_ = true;
  }
  if (policy == LongSamples::kTruncateLeft) first = std::max<int64_t>(std::ssize(pending_.ids) - room, 0);
  const int64_t kept = std::min(room, std::ssize(pending_.ids) - first);
  if (!piece.last) return keep_only(first, kept);

  report_.has_documents |= !pending_.has_answers;
  if (pending_.has_answers) report_.longest_row = std::max(report_.longest_row, length_ + frame);
  const bool too_long = !in_windows && length_ > room;
  if (too_long && policy == LongSamples::kRefuse) {
    throw BadRow{
        fmt::format("the sample has {}, but data.max_length is {}", count_of(length_ + frame, "token"), max_length),
        "raise it, or set data.long_samples to truncate, windows or drop"};
  }
  if (kept + frame == 0) throw BadRow{"the row has no tokens", "remove it"};
  if (too_long && policy == LongSamples::kDrop) {
    ++report_.dropped;
  } else {
    emit(first, kept, too_long);
  }
}

void Cutter::add_texts(Document document) {
  using enum LongSamples;
  const int64_t limit = settings_.max_length;
  const int64_t longest = std::max(std::ssize(document.ids), std::ssize(document.rejected));
  if (document.ids.empty()) throw BadRow{"the row has no tokens", "remove it"};
  report_.longest_row = std::max(report_.longest_row, longest);
  LongSamples policy = options_.long_samples;
  if (policy == kAuto) policy = settings_.use == RowUse::kLabels || settings_.use == RowUse::kTexts ? kTruncate : kDrop;
  if (longest > limit && policy == kRefuse) {
    throw BadRow{fmt::format("it has {}, and the most is {}", count_of(longest, "token"), limit),
                 "shorten it, raise data.max_length, or set data.long_samples to drop"};
  }
  // What is cut must leave some of the prompt, and some of each answer.
  const auto shared = static_cast<int64_t>(document.shared);
  const bool loses_all = shared > 0 && (policy == kTruncateLeft ? longest - limit >= shared : shared >= limit);
  const bool leaves_no_text = limit <= std::ssize(document.opening) + std::ssize(document.closing);
  if (longest > limit && (policy == kDrop || loses_all || leaves_no_text)) {
    ++report_.dropped;
    return;
  }
  for (auto* array : {&ids_, &labels_, &channels_}) array->clear();
  append_text(document, document.ids, policy == kTruncateLeft);
  const size_t second = document.rejected.empty() ? 0 : ids_.size();
  if (second > 0) append_text(document, document.rejected, policy == kTruncateLeft);
  for (const std::vector<int32_t>& channel : document.channels) {
    const auto first = policy == kTruncateLeft ? channel.end() - std::ssize(ids_) : channel.begin();
    channels_.insert(channels_.end(), first, first + std::ssize(ids_));
  }
  const bool pools = settings_.pooled != EncodingSettings::Pooled::kNone;
  samples_.add({ids_, labels_, channels_, pools ? Prediction::kInPlace : Prediction::kNext, longest > limit,
                static_cast<int32_t>(second), document.extra});
}

void Cutter::append_text(const Document& document, std::span<const int32_t> ids, bool keeps_end) {
  using enum EncodingSettings::Pooled;
  const int64_t first = std::ssize(ids_);
  const int64_t surplus = std::max<int64_t>(0, std::ssize(ids) - settings_.max_length);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  const auto cut = keeps_end ? ids_.begin() + first + std::ssize(document.opening)
                             : ids_.end() - std::ssize(document.closing) - surplus;
  if (surplus > 0) ids_.erase(cut, cut + surplus);

  int64_t begin = first + std::max<int64_t>(1, static_cast<int64_t>(document.shared) - (keeps_end ? surplus : 0));
  int64_t end = std::ssize(ids_);
  if (settings_.pooled != kNone) begin = first;
  if (settings_.pooled == kFirst) end = first + 1;
  if (settings_.pooled == kLast) {
    while (end > first + 1 && ids_[end - 1] == settings_.pad_id) --end;
    begin = end - 1;
  }
  for (int64_t i = first; i < std::ssize(ids_); ++i) labels_.push_back(i >= begin && i < end ? ids_[i] : kNoTarget);
}

void Cutter::join(Document document, const DocumentPart& piece) {
  if (pending_.ids.empty()) {
    pending_ = std::move(document);
  } else if (document.prediction == pending_.prediction) {
    append(document);
  } else {
    throw BadRow{"a row that is masked already cannot be joined to one that is not", "remove data.join_rows"};
  }
  int64_t first = 0;
  report_.has_documents = true;
  const int64_t block = settings_.limit_for(/*is_document=*/true);
  for (; std::ssize(pending_.ids) - first >= block; first += block) emit(first, block, false);
  keep_only(first, std::ssize(pending_.ids) - first);
  if (piece.last && ++joined_ == options_.join_rows) finish();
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
  if (windowed_)
    std::fill_n(labels_.begin() + std::ssize(pending_.opening), std::min(options_.window_overlap, count), kNoTarget);
  const bool is_causal = pending_.prediction == Prediction::kNext;
  if (is_causal && (windowed_ || first > 0 || options_.join_rows > 0)) labels_.front() = kNoTarget;

  if (truncated && pending_.end_if_cut) {
    ids_.back() = *pending_.end_if_cut;
    labels_.back() = options_.cut_end == CutEnd::kEos && labels_.back() != kNoTarget ? ids_.back() : kNoTarget;
  }
  if (options_.drop_empty && std::none_of(labels_.begin() + (is_causal ? 1 : 0), labels_.end(), is_target_label)) {
    ++report_.empty;
    return;
  }

  // A channel that is not stored counts as zeros, which saves most rows of BERT half their room.
  for (const std::vector<int32_t>& channel : pending_.channels) framed(channel, 0, channels_);
  const auto is_zero = [](int32_t id) { return id == 0; };
  while (!channels_.empty() && std::ranges::all_of(std::span(channels_).last(ids_.size()), is_zero))
    channels_.resize(channels_.size() - ids_.size());

  // A prompt that fills the sample would leave no room for its reply.
  if (!pending_.extra.empty() && pending_.extra.front() >= settings_.max_length) pending_.extra.clear();
  samples_.add({ids_, labels_, channels_, pending_.prediction, truncated, 0, std::exchange(pending_.extra, {})});
}

}  // namespace trireme
