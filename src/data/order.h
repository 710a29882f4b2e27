#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/sample.h"

namespace trireme {

struct BatchSize {
  int64_t count = 16;
  bool in_tokens = false;  // as many whole samples as fit, and at least one
  bool per_rank = false;   // only until the job is given its ranks

  bool operator==(const BatchSize&) const = default;
};

struct OrderSettings {
  BatchSize batch;
  bool shuffle = true;
  bool drop_last = false;  // leaves out each epoch's last batch if it is short
  uint64_t seed = 0;
  int64_t epoch_updates = 0;   // ends each epoch after this many; 0 for no limit
  int64_t epoch_multiple = 1;  // cuts each epoch's samples down to a multiple of this
};

// What one part of a weighted set gives to each epoch.
struct Quota {
  SampleSet::Share share;
  int64_t samples = 0;
  int64_t stride = 1;  // between the samples that it gives in turn, when shuffling
};

// They add up to the set's size, and each is at least 1. Empty if the set is not weighted.
std::vector<Quota> quotas_of(const SampleSet& samples);

// How much training has been done.
struct Clock {
  int64_t updates = 0;
  int64_t samples = 0;
  int64_t tokens = 0;
  double epochs = 0;
};

// The samples of each update and their masks, which depend on the seed and the update's number alone. No batch spans
// two epochs. An epoch has as many samples as the set. If its parts are weighted, each gives its share of them, and
// goes on in the next epoch from where it stopped.
class BatchOrder {
 public:
  BatchOrder(const SampleSet& samples, const OrderSettings& settings);

  // Bounds on any one batch.
  int64_t most_samples() const { return most_samples_; }
  int64_t most_tokens() const { return most_tokens_; }
  // Whether an epoch gives no batch at all, because of drop_last.
  bool empty() const;
  // What drop_last leaves out of the first epoch.
  int64_t dropped_samples() const { return dropped_at_first_; }

  // Allocates nothing. The span holds until the next call.
  std::span<const Sample> next();
  // The last batch, as indices into the set.
  std::span<const int64_t> indices() const {
    return std::span(order_).subspan(position_ - batch_.size(), batch_.size());
  }
  const Clock& clock() const { return clock_; }

 private:
  void find_bounds();
  void list_mixture();
  void start_epoch();
  int64_t end_of_full_batches() const;
  int64_t usable() const { return samples_.size() / settings_.epoch_multiple * settings_.epoch_multiple; }
  int64_t end_of_batch(int64_t first) const;

  const SampleSet& samples_;
  OrderSettings settings_;
  std::vector<Quota> quotas_;  // empty unless the parts are weighted
  int64_t most_samples_ = 0;
  int64_t most_tokens_ = 0;
  int64_t dropped_at_first_ = 0;
  std::vector<int64_t> order_;
  std::vector<Sample> batch_;
  int64_t epoch_ = 0;
  int64_t position_ = 0;
  int64_t epoch_end_ = 0;
  Clock clock_;
};

}  // namespace trireme
