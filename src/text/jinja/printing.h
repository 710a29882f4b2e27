#pragma once

// Values as text, the way Python writes them.

#include <string>

#include "text/jinja/value.h"

namespace trireme::jinja {

Value to_text(Sandbox& box, const Value& value);  // str()
Value to_repr(Sandbox& box, const Value& value);

std::string float_repr(double number);
std::string escape_of(char32_t code);  // \xe9, \u6d77 or \U0001f600

// `pattern % arguments`
Value format_with_percent(Sandbox& box, const Value& pattern, const Value& arguments);
// `pattern.format(...)`
Value format_with_braces(Sandbox& box, const Value& pattern, std::span<const Value> positional,
                         std::span<const Entry> named);

}  // namespace trireme::jinja
