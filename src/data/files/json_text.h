#pragma once

// Header-only, since the Parquet module uses it too.

#include <array>
#include <charconv>
#include <string>
#include <string_view>

namespace trireme {

// Appends `text` as a JSON string. Bytes that are not UTF-8 stay as they are, for the parser to refuse.
inline void append_json_string(std::string_view text, std::string& json) {
  constexpr std::string_view kHex = "0123456789abcdef";
  json += '"';
  size_t copied = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    json.append(text, copied, at - copied).append("\\u00").append({kHex[byte >> 4], kHex[byte & 15]});
    copied = at + 1;
  }
  json.append(text, copied) += '"';
}

template <class Number>
void append_json_number(Number number, std::string& json) {
  std::array<char, 32> digits;
  json.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

// Appends a comma, unless the object or array that `json` ends in is still empty.
inline void append_json_comma(std::string& json) {
  if (json.back() != '{' && json.back() != '[') json += ',';
}

inline void append_json_key(std::string_view key, std::string& json) {
  append_json_comma(json);
  append_json_string(key, json);
  json += ':';
}

}  // namespace trireme
