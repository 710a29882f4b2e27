#include "store/words.h"

#include <algorithm>
#include <string>

#include "base/strings.h"

namespace trireme {

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return is_letter(c) || is_digit(c) || c == '_' || punctuation.find(c) != std::string_view::npos;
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
