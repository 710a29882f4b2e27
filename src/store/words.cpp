#include "store/words.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace trireme {

std::string_view stripped(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::optional<int64_t> parse_count(std::string_view text) {
  const char* end = text.data() + text.size();
  int64_t count = 0;
  const auto parsed = std::from_chars(text.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end || count < 0) return std::nullopt;
  return count;
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           punctuation.find(c) != std::string_view::npos;
  });
}

bool is_visible_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c > ' ' && c <= '~'; });
}

bool stays_inside_folder(std::string_view name) {
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) return false;
  const std::string parts = std::string("/").append(name).append("/");
  const auto has = [&](std::string_view part) { return parts.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../");
}

}  // namespace trireme
