#pragma once

// Helpers for ASCII text. No locale changes them.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_letter(char c) { return is_capital(c) || (c >= 'a' && c <= 'z'); }

// Not empty, and nothing but digits.
inline bool is_digits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// `text` without `characters` at either end.
std::string_view stripped(std::string_view text, std::string_view characters = kWhiteSpace);

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

// The parts of `text` between any of `separators`, but for empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Nothing unless `text` is a whole number, 0 or more.
std::optional<int64_t> parse_count(std::string_view text);

}  // namespace trireme
