#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/json_writer.h"
#include "base/wording.h"
#include "report/profile/timeline.h"

namespace trireme::report {
namespace {

using Kind = Timeline::Kind;
using enum Timeline::Track;

// The longest first, then what lies between ops, and then the whole.
std::vector<Kind> rows_of(const Timeline& timeline) {
  std::vector<Kind> rows;
  Kind whole = timeline.updates();
  Kind between{"between ops", kCompute, 0, whole.seconds};
  for (const Kind& kind : timeline.kinds()) {
    if ((kind.track != kCompute && kind.track != kBeside) || kind.calls == 0) continue;
    rows.push_back(kind);
    if (kind.track == kCompute) between.seconds -= kind.seconds;
    whole.flops += kind.flops;
  }
  std::ranges::sort(rows, std::greater(), &Kind::seconds);
  rows.push_back(between);
  rows.push_back(whole);
  return rows;
}

}  // namespace

std::string profile_as_text(const Timeline& timeline, double limit) {
  constexpr const char* kRow = "{:<38} {:>7} {:>10} {:>6} {:>8} {:>9}\n";
  const Kind& updates = timeline.updates();
  if (updates.calls == 0) return "no update was profiled";
  const auto count = static_cast<double>(updates.calls);
  std::string text = fmt::format("per update, over {}; the arithmetic limit is {}\n", count_of(updates.calls, "update"),
                                 limit > 0 ? fmt::format("{:.0f} GFLOP/s", limit / 1e9) : "not known");
  text += fmt::format(kRow, "op", "calls", "ms", "share", "GFLOP/s", "of limit");
  for (const Kind& row : rows_of(timeline)) {
    const double rate = row.flops / row.seconds;
    text += fmt::format(
        kRow, row.name, row.calls > 0 ? fmt::format("{:.0f}", static_cast<double>(row.calls) / count) : "",
        fmt::format("{:.2f}", 1e3 * row.seconds / count), fmt::format("{:.1f}%", 100 * row.seconds / updates.seconds),
        rate > 0 ? fmt::format("{:.0f}", rate / 1e9) : "",
        rate > 0 && limit > 0 ? fmt::format("{:.0f}%", 100 * rate / limit) : "");
  }
  text.pop_back();
  return text;
}

std::string profile_as_json(const Timeline& timeline, double limit) {
  std::vector<JsonValue> rows;
  for (const Kind& row : rows_of(timeline)) {
    rows.push_back({{"name", row.name},
                    {"calls", row.calls},
                    {"seconds", row.seconds},
                    {"flops", row.flops},
                    {"share_of_limit", row.flops > 0 ? JsonValue(row.flops / row.seconds / limit) : JsonValue()}});
  }
  const JsonValue whole = rows.back();
  rows.pop_back();
  return json_text({{"limit_flops_per_second", limit > 0 ? JsonValue(limit) : JsonValue()},
                    {"updates", whole},
                    {"ops", rows}},
                   1) +
         "\n";
}

std::string trace_of(const Timeline& timeline, int rank) {
  JsonValue events = JsonValue::array();
  events.push_back(
      {{"ph", "M"}, {"name", "process_name"}, {"pid", rank}, {"args", {{"name", fmt::format("rank {}", rank)}}}});
  const auto thread_of = [&](size_t lane) { return rank * size_t{1000} + lane + 1; };
  const auto name_lane = [&](size_t lane, const char* name) {
    events.push_back(
        {{"ph", "M"}, {"name", "thread_name"}, {"pid", rank}, {"tid", thread_of(lane)}, {"args", {{"name", name}}}});
  };
  name_lane(0, "compute");

  // Spans of one lane must nest, so a transfer takes the first lane that is free.
  std::vector<Timeline::Span> spans = timeline.spans();
  std::ranges::stable_sort(spans, {}, &Timeline::Span::start);
  std::vector<double> lane_ends;
  for (const Timeline::Span& span : spans) {
    const Kind& kind = timeline.kinds()[span.kind];
    size_t lane = 0;
    if (kind.track == kCommunication || kind.track == kBeside) {
      lane = std::ranges::find_if(lane_ends, [&](double end) { return end <= span.start; }) - lane_ends.begin() + 1;
      if (lane > lane_ends.size()) name_lane(lane, "communication");
      lane_ends.resize(std::max(lane, lane_ends.size()));
      lane_ends[lane - 1] = span.start + span.seconds;
    }
    // From midnight, so that a double still has nanoseconds.
    const double start = std::fmod(timeline.origin_in_unix_seconds(), 86'400) + span.start;
    events.push_back({{"ph", "X"},
                      {"name", kind.name},
                      {"pid", rank},
                      {"tid", thread_of(lane)},
                      {"ts", to_three_places(1e6 * start)},
                      {"dur", to_three_places(1e6 * span.seconds)}});
  }
  return json_line({{"traceEvents", std::move(events)}});
}

}  // namespace trireme::report
