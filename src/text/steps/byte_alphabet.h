#pragma once

// Byte-level vocabularies spell each byte as one printable character. A byte that is printable in Latin-1 stands for
// itself, and the other 68 take the code points from U+0100 up, so a space is "Ġ".

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace trireme::byte_alphabet {

inline constexpr std::array<char32_t, 256> kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

// -1 for a character that spells no byte.
inline constexpr std::array<int16_t, 256 + 68> kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = static_cast<int16_t>(byte);
  return bytes;
}();

inline void append_spelled(std::string_view bytes, std::string& spelled) {
  for (const char byte : bytes) {
    const char32_t code = kCharacterOfByte[static_cast<unsigned char>(byte)];
    if (code >= 0x80) spelled += static_cast<char>(0xc0 | (code >> 6));
    spelled += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3f));
  }
}

}  // namespace trireme::byte_alphabet
