#pragma once

#include <string>
#include <string_view>

namespace trireme::utf8 {

inline constexpr std::string_view kReplacement = "\xef\xbf\xbd";  // U+FFFD

struct Character {
  char32_t code;
  size_t size;  // in bytes
};

inline bool is_ascii(char byte) { return (byte & 0x80) == 0; }
inline bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

// The character that starts at byte `at` of valid UTF-8.
inline Character character_at(std::string_view text, size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  char32_t code = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; ++i) code = (code << 6) | (text[at + i] & 0x3fU);
  return {code, size};
}

// The character that ends just before byte `end` of valid UTF-8.
inline Character character_before(std::string_view text, size_t end) {
  size_t at = end - 1;
  while (is_continuation(text[at])) --at;
  return character_at(text, at);
}

size_t character_count(std::string_view text);

void append(char32_t code, std::string& text);

// How many bytes at the start of `bytes` are whole, well-formed characters.
size_t valid_length(std::string_view bytes);
inline bool is_valid(std::string_view bytes) { return valid_length(bytes) == bytes.size(); }

// Whether `bytes` is a character that lacks only its end.
bool is_unfinished(std::string_view bytes);

// Appends `bytes` to `text` with one U+FFFD for each broken character, as the Unicode standard recommends.
// An unfinished character at the end is left out; returns how many bytes were used.
size_t append_repaired(std::string_view bytes, std::string& text);

}  // namespace trireme::utf8
