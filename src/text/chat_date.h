#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace trireme {

// The day that a template takes for today. Its clock stands at midnight, so that a day's renderings are all alike.
using ChatDate = std::chrono::year_month_day;

ChatDate local_date();
std::string format_date(ChatDate date);                     // "2024-07-26"
std::optional<ChatDate> parse_date(std::string_view text);  // of that form

}  // namespace trireme
