#include "text/chat_date.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

namespace trireme {

ChatDate local_date() {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  ::localtime_r(&now, &time);
  return std::chrono::year(time.tm_year + 1900) / (time.tm_mon + 1) / time.tm_mday;
}

std::string format_date(ChatDate date) {
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                     static_cast<unsigned>(date.day()));
}

std::optional<ChatDate> parse_date(std::string_view text) {
  const auto fits = [](char given, char form) { return form == '-' ? given == '-' : given >= '0' && given <= '9'; };
  if (!std::ranges::equal(text, std::string_view("YYYY-MM-DD"), fits)) return std::nullopt;
  const auto number = [&](size_t at, size_t size) { return std::stoi(std::string(text.substr(at, size))); };
  const ChatDate date = std::chrono::year(number(0, 4)) / number(5, 2) / number(8, 2);
  return date.ok() ? std::optional(date) : std::nullopt;
}

}  // namespace trireme
