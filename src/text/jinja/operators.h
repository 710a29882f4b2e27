#pragma once

// What Python's operators do, and Jinja's `.` and `[]`.

#include <compare>

#include "text/jinja/value.h"

namespace trireme::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kJoin,  // ~
  kEqual,
  kUnequal,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value apply(Sandbox& box, Operator op, const Value& left, const Value& right);

bool equal(Sandbox& box, const Value& left, const Value& right);
std::partial_ordering compare(Sandbox& box, const Value& left, const Value& right);
bool contains(Sandbox& box, const Value& container, const Value& item);

// The value under `key` in a dict or a namespace, or null.
const Value* find_entry(Sandbox& box, std::span<const Entry> entries, const Value& key);
const Value* find_entry(std::span<const Entry> entries, std::string_view key);
void set_entry(Sandbox& box, Entries& entries, const Value& key, const Value& value);

// `object.name` prefers a method to an item, and `object[key]` an item to a method.
Value get_attribute(Sandbox& box, const Value& object, const Value& name);
Value get_item(Sandbox& box, const Value& object, const Value& key);
Value get_slice(Sandbox& box, const Value& object, const Value& start, const Value& stop, const Value& step);

// What a loop would visit, as a list. It uses an iterator up.
Value iterate(Sandbox& box, const Value& iterable);
int64_t length_of(Sandbox& box, const Value& value);

}  // namespace trireme::jinja
