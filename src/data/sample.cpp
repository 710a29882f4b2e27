#include "data/sample.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "base/pulse.h"
#include "data/masking.h"
#include "data/sample_buffer.h"

namespace trireme {
namespace {

uint64_t folded(uint64_t hash, uint64_t value) { return hash_of(std::as_bytes(std::span(&value, 1)), hash); }

}  // namespace

int64_t Sample::first_targets() const {
  if (second == 0) return targets;
  int64_t count = 0;
  for (int64_t t = prediction == Prediction::kNext ? 1 : 0; t < second; ++t) count += label(t) != kNoTarget ? 1 : 0;
  return count;
}

TrainedTokens as_trained(const Sample& sample) {
  TrainedTokens tokens;
  TokenWalk walk(sample);
  for (int64_t t = 0; t < sample.length(); ++t) {
    const TokenWalk::Token token = walk.next();
    tokens.ids.push_back(token.id);
    tokens.labels.push_back(token.label);
  }
  return tokens;
}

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

SampleSet::SampleSet(SampleTable table) {
  const int64_t count = table.size;
  parts_.push_back({std::move(table), nullptr, {0, count}});
  recount();
}

SampleSet SampleSet::join(std::span<const SampleSet> sets, std::span<const double> weights) {
  if (sets.size() == 1) return sets.front();
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  SampleSet joined;
  int64_t first = 0;
  for (size_t i = 0; i < sets.size(); ++i) {
    expect(sets[i].parts_.size() == 1 && sets[i].size() > 0, "a set is joined once, and has samples");
    joined.parts_.push_back(sets[i].parts_.front());
    joined.parts_.back().share = {first, sets[i].size(), weights.empty() ? 0 : weights[i] / total};
    first += sets[i].size();
  }
  joined.recount();
  return joined;
}

// One sample from each of `count` equal stretches, so that a file sorted by topic or date is covered evenly.
std::pair<SampleSet, SampleSet> SampleSet::hold_out(int64_t count) const {
  expect(parts_.size() == 1 && !parts_.front().picks && count > 0 && count < size(), "a whole set is split in two");
  const RandomStream random(0, "held out");
  std::array<std::vector<int64_t>, 2> picks;
  picks[0].reserve(size() - count);
  for (int64_t i = 0, first = 0, owed = 0; i < count; ++i) {
    owed += size();
    const int64_t length = owed / count;
    owed %= count;
    const auto chosen = static_cast<int64_t>(random.below(i, length));
    for (int64_t j = 0; j < length; ++j) picks[j == chosen ? 1 : 0].push_back(first++);
  }
  const auto subset = [&](std::vector<int64_t>& indices) {
    SampleSet set;
    const Share share{0, std::ssize(indices)};
    set.parts_.push_back({parts_.front().table, std::make_shared<std::vector<int64_t>>(std::move(indices)), share});
    set.recount();
    return set;
  };
  return {subset(picks[0]), subset(picks[1])};
}

SampleSet SampleSet::first(int64_t count) const {
  if (count >= size()) return *this;
  expect(parts_.size() == 1 && count > 0, "a single set is cut short");
  SampleSet set = *this;
  set.added_.reset();
  set.parts_.front().share.count = count;
  set.recount();
  return set;
}

void SampleSet::add(std::span<const int32_t> ids, std::span<const int32_t> labels, int64_t max_length) {
  const int64_t length = std::min(std::ssize(ids), max_length);
  add({.ids = ids.first(length), .labels = labels.first(length), .truncated = length < std::ssize(ids)});
}

void SampleSet::add(const SampleTokens& tokens) {
  expect(added_ || parts_.empty(), "samples are added only to a set that is built in memory");
  parts_.clear();
  if (added_.use_count() != 1) added_ = std::make_shared<SampleBuffer>(added_ ? *added_ : SampleBuffer());
  added_->add(tokens);
  const int64_t count = std::ssize(added_->entries);
  parts_.push_back({{added_->entries.data(), count, added_->words.data(), added_}, nullptr, {0, count}});
  count_next();
}

void SampleSet::set_masking(Masking masking) {
  masking_ = std::make_shared<Masking>(std::move(masking));
  recount();
}

void SampleSet::set_values(std::vector<float> values) {
  expect(size() > 0 && std::ssize(values) % size() == 0, "all samples have as many values");
  values_ = std::make_shared<std::vector<float>>(std::move(values));
}

std::pair<const SampleEntry&, const int32_t*> SampleSet::locate(int64_t index) const {
  const Part& part = *(std::ranges::upper_bound(parts_, index, {}, [](const Part& p) { return p.share.first; }) - 1);
  const int64_t within = index - part.share.first;
  const SampleEntry& entry = part.table.entries[part.picks ? (*part.picks)[within] : within];
  return {entry, part.table.words + entry.offset};
}

Sample SampleSet::at(int64_t index, uint64_t round) const {
  const auto [entry, first_word] = locate(index);
  const std::span words(first_word, entry.words() - entry.extra);
  Sample sample{.ids = words.first(entry.length),
                .channels = words.last(int64_t{entry.length} * entry.channels),
                .first_label = entry.first_label,
                .labelled = entry.labelled,
                .targets = entry.labelled,
                .prediction = entry.prediction,
                .second = entry.second,
                .extra = std::span(first_word + words.size(), entry.extra)};
  if (values_)
    sample.values = std::span(*values_).subspan(index * (values_->size() / size()), values_->size() / size());
  if (entry.first_label == SampleEntry::kOwnLabels) sample.own_labels = words.subspan(entry.length, entry.length);
  if (entry.prediction != Prediction::kDrawn) return sample;

  sample.masking = masking_.get();
  if (masking_) sample.draw = RandomStream(masking_->seed, "masks").fork(round).bits(index);
  sample.targets = masking_ ? masking_->targets_among(entry.labelled, sample.draw) : 0;
  return sample;
}

std::vector<SampleSet::Share> SampleSet::shares() const {
  std::vector<Share> shares;
  shares.reserve(parts_.size());
  for (const Part& part : parts_) shares.push_back(part.share);
  return shares;
}

void SampleSet::count_next() {
  const int64_t index = totals_.samples++;
  const SampleEntry& entry = locate(index).first;
  const bool drawn = entry.prediction == Prediction::kDrawn;
  totals_.tokens += entry.length;
  totals_.targets += drawn ? (*this)[index].targets : entry.labelled;
  totals_.longest = std::max<int64_t>(totals_.longest, entry.length);
  totals_.longest_text = std::max<int64_t>({totals_.longest_text, entry.second, entry.length - entry.second});
  totals_.truncated += entry.truncated;
  totals_.without_targets += entry.labelled == 0 ? 1 : 0;
  totals_.draws_masks |= drawn;
  totals_.hash = folded(totals_.hash, entry.hash);
}

void SampleSet::recount() {
  totals_ = {};
  const int64_t count = parts_.empty() ? 0 : parts_.back().share.first + parts_.back().share.count;
  while (size() < count) {
    count_next();
    pulse::beat();
  }
}

int64_t SampleSet::bytes() const {
  int64_t bytes = 8 * size();
  for (const Part& part : parts_) bytes += part.picks ? 8 * part.share.count : 0;
  return bytes + (added_ ? 4 * std::ssize(added_->words) + size() * int64_t{sizeof(SampleEntry)} : 0);
}

uint64_t SampleSet::hash() const {
  uint64_t hash = totals_.hash;
  for (const Part& part : parts_) {
    if (part.share.weight > 0)
      hash = folded(folded(hash, part.share.count), std::bit_cast<uint64_t>(part.share.weight));
  }
  if (!masking_) return hash;
  hash = folded(folded(folded(hash, std::bit_cast<uint64_t>(masking_->rate)), masking_->mask_id), masking_->vocabulary);
  return hash_of(std::as_bytes(std::span(masking_->special_ids)), hash);
}

}  // namespace trireme
