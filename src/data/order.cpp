#include "data/order.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/pulse.h"
#include "base/random.h"
#include "base/tensor.h"

namespace trireme {
namespace {

// Steps of this length around a circle of `count` visit every place once, and any run of them is spread evenly.
int64_t golden_stride(int64_t count) {
  auto stride = static_cast<int64_t>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

}  // namespace

std::vector<Quota> quotas_of(const SampleSet& samples) {
  const std::vector<SampleSet::Share> shares = samples.shares();
  std::vector<Quota> quotas;
  double weight = 0;
  int64_t given = 0;
  for (const SampleSet::Share& share : shares) {
    if (share.weight == 0) return {};
    weight += share.weight;
    const int64_t parts_left = std::ssize(shares) - std::ssize(quotas) - 1;
    const int64_t due = std::clamp<int64_t>(std::llround(weight * static_cast<double>(samples.size())), given + 1,
                                            samples.size() - parts_left);
    quotas.push_back({share, due - given, golden_stride(share.count)});
    given = due;
  }
  return quotas;
}

BatchOrder::BatchOrder(const SampleSet& samples, const OrderSettings& settings)
    : samples_(samples), settings_(settings), quotas_(quotas_of(samples)), order_(samples.size()) {
  find_bounds();
  batch_.reserve(most_samples_);
  start_epoch();
}

void BatchOrder::find_bounds() {
  const BatchSize& batch = settings_.batch;
  const int64_t longest = samples_.longest();
  most_samples_ = std::min(samples_.size(), batch.count);
  most_tokens_ = batch.in_tokens ? std::max(batch.count, longest) : most_samples_ * longest;
  if (quotas_.empty()) most_tokens_ = std::min(most_tokens_, samples_.tokens());
  if (!batch.in_tokens) return;

  // The batch with the most samples is that of the shortest ones, each as often as an epoch may repeat it.
  std::vector<int64_t> of_length(longest + 1);
  for (const Quota& quota : quotas_.empty() ? std::vector<Quota>{{{0, samples_.size()}, samples_.size()}} : quotas_) {
    for (int64_t i = 0; i < quota.share.count; ++i) {
      of_length[samples_[quota.share.first + i].length()] += divide_up(quota.samples, quota.share.count);
      pulse::beat();
    }
  }
  int64_t fitting = 0;
  for (int64_t length = 1, room = batch.count; length <= longest; ++length) {
    const int64_t taken = std::min(of_length[length], room / length);
    fitting += taken;
    room -= taken * length;
  }
  most_samples_ = std::min(most_samples_, std::max<int64_t>(fitting, 1));
}

bool BatchOrder::empty() const { return epoch_end_ == 0; }

int64_t BatchOrder::end_of_batch(int64_t first) const {
  if (!settings_.batch.in_tokens) return std::min(usable(), first + settings_.batch.count);
  int64_t end = first;
  for (int64_t tokens = 0; end < usable(); ++end) {
    tokens += samples_[order_[end]].length();
    if (tokens > settings_.batch.count && end > first) break;
  }
  return end;
}

// The parts take turns, so that even an order that is not shuffled is mixed throughout. Until the last loop, an entry
// of the order is a sample's turn within its part's quota, times the number of parts, plus the part.
void BatchOrder::list_mixture() {
  const int64_t parts = std::ssize(quotas_);
  auto entry = order_.begin();
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t turn = 0; turn < quotas_[part].samples; ++turn) *entry++ = turn * parts + part;
  }
  std::ranges::sort(order_, {}, [&](int64_t code) {
    pulse::beat();
    const int64_t turn = code / parts;
    return std::pair((static_cast<double>(turn) + 0.5) / static_cast<double>(quotas_[code % parts].samples), code);
  });

  __extension__ using Wide = __int128;
  for (int64_t& code : order_) {
    const Quota& quota = quotas_[code % parts];
    const int64_t count = quota.share.count;
    Wide place = epoch_ * quota.samples + code / parts;
    if (settings_.shuffle) place = place * quota.stride + settings_.seed;
    code = quota.share.first + static_cast<int64_t>(place % count);
  }
}

void BatchOrder::start_epoch() {
  std::iota(order_.begin(), order_.end(), 0);
  if (!quotas_.empty()) list_mixture();
  // Not std::shuffle, whose result differs between standard libraries.
  const RandomStream random = RandomStream(settings_.seed, "sample order").fork(epoch_);
  for (int64_t i = samples_.size() - 1; settings_.shuffle && i > 0; --i) {
    std::swap(order_[i], order_[random.below(i, i + 1)]);
    pulse::beat();
  }

  position_ = 0;
  epoch_end_ = settings_.drop_last ? end_of_full_batches() : usable();
  if (epoch_ == 0) dropped_at_first_ = samples_.size() - epoch_end_;
  int64_t end = 0;
  for (int64_t update = 0; update < settings_.epoch_updates && end < epoch_end_; ++update) end = end_of_batch(end);
  if (end > 0) epoch_end_ = end;
}

int64_t BatchOrder::end_of_full_batches() const {
  int64_t last_batch = 0;
  while (end_of_batch(last_batch) < usable()) last_batch = end_of_batch(last_batch);
  int64_t size = 0;
  for (int64_t i = last_batch; i < usable(); ++i) size += settings_.batch.in_tokens ? samples_[order_[i]].length() : 1;
  return size < settings_.batch.count ? last_batch : usable();
}

std::span<const Sample> BatchOrder::next() {
  expect(!empty(), "an epoch has a batch");
  if (position_ == epoch_end_) {
    ++epoch_;
    start_epoch();
  }
  batch_.clear();
  for (const int64_t end = end_of_batch(position_); position_ < end; ++position_) {
    // A mixture may repeat a sample within an epoch, and it then gets other masks.
    batch_.push_back(samples_.at(order_[position_], quotas_.empty() ? epoch_ : epoch_ * samples_.size() + position_));
    clock_.tokens += batch_.back().length();
  }
  pulse::beat();
  ++clock_.updates;
  clock_.samples += std::ssize(batch_);
  clock_.epochs = static_cast<double>(epoch_) + static_cast<double>(position_) / static_cast<double>(epoch_end_);
  return batch_;
}

}  // namespace trireme
