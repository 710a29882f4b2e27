#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace trireme::utf8 {
namespace {

constexpr uint64_t kHighBits = 0x8080808080808080ULL;

struct Sequence {
  size_t good;    // bytes that fit so far; at least 1, so that a scan advances
  size_t needed;  // bytes that the first one announces; 0 if it cannot start a character
};

Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, 1};
  if (lead < 0xc2 || lead > 0xf4) return {1, 0};
  const size_t needed = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  // Narrower bounds on the second byte rule out overlong forms, surrogates and values above U+10FFFF.
  int lowest = lead == 0xe0 ? 0xa0 : (lead == 0xf0 ? 0x90 : 0x80);
  int highest = lead == 0xed ? 0x9f : (lead == 0xf4 ? 0x8f : 0xbf);
  size_t good = 1;
  for (; good < std::min(needed, bytes.size()); ++good) {
    const auto byte = static_cast<unsigned char>(bytes[good]);
    if (byte < lowest || byte > highest) break;
    lowest = 0x80;
    highest = 0xbf;
  }
  return {good, needed};
}

}  // namespace

size_t character_count(std::string_view text) { return text.size() - std::ranges::count_if(text, is_continuation); }

void append(char32_t code, std::string& text) {
  utf8proc_uint8_t bytes[4];
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes);
  text.append(reinterpret_cast<const char*>(bytes), size);
}

size_t valid_length(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    if (is_ascii(bytes[at])) {
      uint64_t eight = kHighBits;
      if (at + sizeof(eight) <= bytes.size()) std::memcpy(&eight, &bytes[at], sizeof(eight));
      at += (eight & kHighBits) == 0 ? sizeof(eight) : 1;
      continue;
    }
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (sequence.good != sequence.needed) break;
    at += sequence.good;
  }
  return at;
}

bool is_unfinished(std::string_view bytes) {
  if (bytes.empty()) return false;
  const Sequence sequence = first_sequence(bytes);
  return sequence.good == bytes.size() && sequence.good < sequence.needed;
}

size_t append_repaired(std::string_view bytes, std::string& text) {
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = valid_length(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    if (rest.empty() || is_unfinished(rest)) return bytes.size() - rest.size();
    text += kReplacement;
    rest.remove_prefix(first_sequence(rest).good);
  }
}

}  // namespace trireme::utf8
