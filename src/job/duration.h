#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "data/order.h"

namespace trireme {

struct Duration {
  enum class Unit { kUpdates, kEpochs, kTokens, kSamples, kShareOfRun, kMinutes };

  double amount = 0;
  Unit unit = Unit::kUpdates;

  // "100ba", "2ep", "1e9tok", "5000sp", "0.1dur" or "30min". Updates, tokens and samples must be whole.
  static std::optional<Duration> parse(std::string_view text);
  std::string text() const;

  // Where `clock` stands, in this unit, in a run of `total_updates`. Not for minutes.
  double reading(const Clock& clock, int64_t total_updates) const;
  // How many times this duration has passed by then.
  int64_t times_passed(const Clock& clock, int64_t total_updates) const;
  // As an interval: whether it comes round between the two. One of 0, or in minutes, never does.
  bool recurs(const Clock& before, const Clock& after, int64_t total_updates) const;
};

// The fewest updates, from the start of `order`, that reach `duration`.
int64_t updates_to_reach(const Duration& duration, BatchOrder order, int64_t total_updates = 0);

}  // namespace trireme
