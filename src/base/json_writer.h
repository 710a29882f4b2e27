#pragma once

// JSON that Trireme writes. base/json.h reads what users supply.

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace trireme {

// Keys keep their order. A number that is not finite is written as null.
using JsonValue = nlohmann::ordered_json;

// On one line, unless `indent` is given. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const JsonValue& value, int indent = -1);

inline std::string json_line(const JsonValue& value) { return json_text(value) + "\n"; }

template <class T>
JsonValue or_null(const std::optional<T>& value) {
  return value ? JsonValue(*value) : JsonValue();
}

inline JsonValue null_if_empty(const std::string& text) { return text.empty() ? JsonValue() : JsonValue(text); }

// For times, whose further digits would be noise.
inline double to_three_places(double value) { return std::round(value * 1000) / 1000; }

// Adds a key that is known to be new. `object[key]` would search all the others first.
inline void append_member(JsonValue& object, const std::string& key, JsonValue value) {
  object.get_ref<JsonValue::object_t&>().emplace_back(key, std::move(value));
}

}  // namespace trireme
