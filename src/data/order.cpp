#include "data/order.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/random.h"

namespace trireme {

BatchOrder::BatchOrder(const SampleSet& samples, const OrderSettings& settings)
    : samples_(samples), settings_(settings), order_(samples.size()) {
  // The batch with the most samples is that of the shortest ones.
  std::iota(order_.begin(), order_.end(), 0);
  if (settings.batch.in_tokens) std::ranges::sort(order_, {}, [&](int64_t i) { return samples[i].length(); });
  most_samples_ = end_of_batch(0);
  batch_.reserve(most_samples_);
  start_epoch();
  dropped_at_first_ = samples.size() - epoch_end_;
}

int64_t BatchOrder::most_tokens() const {
  const int64_t longest = samples_.longest();
  return std::min(samples_.tokens(),
                  settings_.batch.in_tokens ? std::max(settings_.batch.count, longest) : most_samples_ * longest);
}

bool BatchOrder::empty() const { return epoch_end_ == 0; }

int64_t BatchOrder::end_of_batch(int64_t first) const {
  if (!settings_.batch.in_tokens) return std::min(samples_.size(), first + settings_.batch.count);
  int64_t end = first;
  for (int64_t tokens = 0; end < samples_.size(); ++end) {
    tokens += samples_[order_[end]].length();
    if (tokens > settings_.batch.count && end > first) break;
  }
  return end;
}

void BatchOrder::start_epoch() {
  std::iota(order_.begin(), order_.end(), 0);
  // Not std::shuffle, whose result differs between standard libraries.
  const RandomStream random = RandomStream(settings_.seed, "sample order").fork(epoch_);
  for (int64_t i = samples_.size() - 1; settings_.shuffle && i > 0; --i)
    std::swap(order_[i], order_[random.below(i, i + 1)]);

  position_ = 0;
  epoch_end_ = samples_.size();
  if (!settings_.drop_last) return;
  int64_t last_batch = 0;
  while (end_of_batch(last_batch) < samples_.size()) last_batch = end_of_batch(last_batch);
  int64_t size = 0;
  for (int64_t i = last_batch; i < samples_.size(); ++i)
    size += settings_.batch.in_tokens ? samples_[order_[i]].length() : 1;
  if (size < settings_.batch.count) epoch_end_ = last_batch;
}

std::span<const Sample> BatchOrder::next() {
  expect(!empty(), "an epoch has a batch");
  if (position_ == epoch_end_) {
    ++epoch_;
    start_epoch();
  }
  batch_.clear();
  for (const int64_t end = end_of_batch(position_); position_ < end; ++position_) {
    batch_.push_back(samples_[order_[position_]]);
    clock_.tokens += batch_.back().length();
  }
  ++clock_.updates;
  clock_.samples += std::ssize(batch_);
  clock_.epochs = static_cast<double>(epoch_) + static_cast<double>(position_) / static_cast<double>(epoch_end_);
  return batch_;
}

}  // namespace trireme
