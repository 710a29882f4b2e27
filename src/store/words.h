#pragma once

// Checks of the short texts that come from servers, settings and indexes.

#include <string_view>

namespace trireme {

// Exactly `digits` lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);

// Not empty, and made of ASCII letters, digits, underscores and the characters of `punctuation`.
bool is_word(std::string_view text, std::string_view punctuation);

// No space, control character or byte past ASCII, so it is safe in a header.
bool is_visible_ascii(std::string_view text);

// True if joining `name` to a folder gives a path below that folder: it is relative and has no "", "." or ".." part.
bool stays_inside_folder(std::string_view name);

}  // namespace trireme
