#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <utility>

#include "base/strings.h"
#include "import/foundry/sections.h"
#include "job/value.h"

namespace trireme::import::foundry {
namespace {

using enum Duration::Unit;

// "90sec", "1h30m" or "45s".
std::optional<Duration> parse_clock_time(std::string text) {
  if (text.ends_with("sec")) text.resize(text.size() - 2);
  double minutes = 0;
  for (const auto& [letter, worth] : {std::pair{'h', 60.0}, {'m', 1.0}, {'s', 1.0 / 60}}) {
    const size_t end = text.find(letter);
    const std::optional<double> count = end == std::string::npos ? std::nullopt : parse_number(text.substr(0, end));
    if (!count || *count < 0) continue;
    minutes += *count * worth;
    text.erase(0, end + 1);
  }
  return text.empty() ? std::optional(Duration{minutes, kMinutes}) : std::nullopt;
}

}  // namespace

Duration read_time(const Entry& entry, Duration fallback, const Batch& batch) {
  const std::string text = lower_case(entry.text());
  if (text.empty()) return fallback;
  std::optional<Duration> time = Duration::parse(parse_number(text) ? text + "ep" : text);
  if (!time) time = parse_clock_time(text);
  if (!time) {
    entry.refuse(fmt::format("{} is not a time", entry.shown()), "write it as 100ba, 2ep, 5000sp, 1e9tok or 0.1dur");
    return fallback;
  }
  // Composer counts packed rows as samples.
  if (time->unit == kSamples && batch.packed) return {std::ceil(time->amount / static_cast<double>(batch.rows))};
  return *time;
}

Yaml read_interval(const Entry& entry, Duration fallback, const Batch& batch) {
  const Duration time = read_time(entry, fallback, batch);
  return time.amount > 0 ? Yaml(time.text()) : Yaml(std::nullopt);
}

}  // namespace trireme::import::foundry
