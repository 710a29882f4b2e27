#include "job/duration.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/error.h"
#include "job/value.h"

namespace trireme {
namespace {

using enum Duration::Unit;

constexpr std::array<std::string_view, 6> kSuffixes = {"ba", "ep", "tok", "sp", "dur", "min"};

// So that 0.1dur of 30 updates is 3, though 0.1 * 30 is a little above.
constexpr double kSlack = 1e-9;

}  // namespace

std::optional<Duration> Duration::parse(std::string_view text) {
  for (size_t i = 0; i < kSuffixes.size(); ++i) {
    if (!text.ends_with(kSuffixes[i])) continue;
    const auto amount = parse_number(text.substr(0, text.size() - kSuffixes[i].size()));
    const auto unit = static_cast<Unit>(i);
    const bool counted = unit == kUpdates || unit == kTokens || unit == kSamples;
    if (amount && *amount >= 0 && *amount <= 1e15 && (!counted || *amount == std::floor(*amount)))
      return Duration{*amount, unit};
  }
  return std::nullopt;
}

std::string Duration::text() const { return fmt::format("{}{}", amount, kSuffixes[static_cast<size_t>(unit)]); }

double Duration::reading(const Clock& clock, int64_t total_updates) const {
  expect(unit != kMinutes, "the training clock is not asked for minutes");
  switch (unit) {
    case kEpochs: return clock.epochs;
    case kTokens: return static_cast<double>(clock.tokens);
    case kSamples: return static_cast<double>(clock.samples);
    case kShareOfRun: return static_cast<double>(clock.updates) / static_cast<double>(total_updates);
    default: return static_cast<double>(clock.updates);
  }
}

int64_t Duration::times_passed(const Clock& clock, int64_t total_updates) const {
  return static_cast<int64_t>(std::min(reading(clock, total_updates) / amount + kSlack, 1e18));
}

bool Duration::recurs(const Clock& before, const Clock& after, int64_t total_updates) const {
  return amount > 0 && unit != kMinutes && times_passed(after, total_updates) > times_passed(before, total_updates);
}

int64_t updates_to_reach(const Duration& duration, BatchOrder order, int64_t total_updates) {
  if (duration.unit == kUpdates || duration.amount == 0) return static_cast<int64_t>(duration.amount);
  if (duration.unit == kShareOfRun) {
    return static_cast<int64_t>(std::ceil(duration.amount * static_cast<double>(total_updates) - kSlack));
  }
  // Batches differ in size, so the only way to know is to go through them.
  constexpr double kMostEpochs = 1e6;
  while (duration.times_passed(order.clock(), total_updates) == 0) {
    order.next();
    const Clock& clock = order.clock();
    if (clock.epochs == 1 && duration.amount > kMostEpochs * duration.reading(clock, total_updates)) {
      throw InputError("", fmt::format("{} is more than a million epochs of this data", duration.text()),
                       "check the number and its unit, or give it in updates, as 1000ba");
    }
  }
  return order.clock().updates;
}

}  // namespace trireme
