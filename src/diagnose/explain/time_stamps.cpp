#include "diagnose/explain/time_stamps.h"

#include <cstdlib>

#include "diagnose/explain/regex.h"

namespace trireme::diagnose {
namespace {

constexpr int kDay = 24 * 3600;

struct Stamp {
  std::optional<int> day;  // of the month
  int second;
};

// A progress bar's "[01:34:20<" is no time of day.
std::optional<Stamp> stamp_of(std::string_view text) {
  static const Regex kStamp(
      R"((?:(?:[-/\s]|[EWIF]\d\d?)(?<day>\d\d)[\sT_]|(?<![<\d:]))(?<h>[012]\d):(?<m>\d\d):(?<s>\d\d)(?![<\d:]))");
  const auto found = kStamp.find(text);
  if (!found) return std::nullopt;
  return Stamp{found->number("day"), *found->number("h") * 3600 + *found->number("m") * 60 + *found->number("s")};
}

}  // namespace

bool has_time_stamp(std::string_view text) { return stamp_of(text).has_value(); }

std::optional<int> seconds_between(std::string_view first, std::string_view second) {
  const auto from = stamp_of(first);
  const auto to = from ? stamp_of(second) : std::nullopt;
  if (!to) return std::nullopt;
  const int seconds = to->second - from->second;
  if (from->day && to->day && std::abs(*to->day - *from->day) < 15) return seconds + kDay * (*to->day - *from->day);
  return seconds > kDay / 2 ? seconds - kDay : (seconds < -kDay / 2 ? seconds + kDay : seconds);
}

}  // namespace trireme::diagnose
