#pragma once

// The JSON of a chat row, as values that a template can take.

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "text/jinja/value.h"

namespace trireme {

// None for an empty text. A JSON string that holds the JSON will do too. Throws BadRow, which names it as `what`.
jinja::Value read_json(jinja::Sandbox& box, std::string_view text, std::string_view what, bool keeps_digits);

// Undefined if `object` has none, or null there.
jinja::Value field(const jinja::Value& object, std::string_view key);

// A copy of `object` with these keys set.
jinja::Value with_fields(jinja::Sandbox& box, const jinja::Value& object,
                         std::initializer_list<std::pair<std::string_view, jinja::Value>> fields);

// {"type": "function", "function": ...} around each tool or call of the list that is bare.
jinja::Value as_functions(jinja::Sandbox& box, const jinja::Value& list);
// The object that holds the name of a tool or a call, bare or not.
jinja::Value function_of(const jinja::Value& item);

// For a message.
std::string shown(jinja::Sandbox& box, const jinja::Value& value);

}  // namespace trireme
