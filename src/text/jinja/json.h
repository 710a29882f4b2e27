#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace trireme::jinja {

// As Python's json.loads reads it. Text that is not JSON throws Fault.
Value from_json(Sandbox& box, std::string_view text);
// The same, but a number prints as it is written here: 1.50 stays 1.50, and an integer may have any length.
Value from_json_keeping_digits(Sandbox& box, std::string_view text);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ascii = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
  bool sort_keys = false;
};

Value to_json(Sandbox& box, const Value& value, const JsonStyle& style = {});

}  // namespace trireme::jinja
