#pragma once

// Python's view of case and of classes of characters.

#include "text/jinja/value.h"

namespace trireme::jinja {

bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);

enum class Case {
  kLower,
  kUpper,
  kCapitalized,
  kTitle,        // str.title: a word starts after whatever has no case
  kFilterTitle,  // the filter: a word starts after whitespace, a hyphen or an opening bracket
};

Value change_case(Sandbox& box, const Value& text, Case wanted);
// str.islower and str.isupper.
bool has_case(Sandbox& box, std::string_view text, Case wanted);

}  // namespace trireme::jinja
