// The part of operators.h that reaches into a value.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

namespace trireme::jinja {
namespace {

// An attribute in Python's sense, as against an item.
std::optional<Value> own_attribute(Sandbox& box, const Value& object, const Value& name) {
  if (object.kind() == Kind::kNamespace) {
    const Value* const found = find_entry(box, object.entries(), name);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (object.flavour() == Flavour::kGroup && object.size() == 2) {
    if (name.text() == "grouper") return object.items()[0];
    if (name.text() == "list") return object.items()[1];
  }
  return find_method(box, object, name);
}

std::optional<Value> own_item(Sandbox& box, const Value& object, const Value& key) {
  if (object.is_dict() && !key.is_dict() && (!key.is_list() || key.is_tuple())) {
    const Value* const found = find_entry(box, object.entries(), key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_whole()) return std::nullopt;
  const int64_t index = key.whole();
  if (object.is_text()) {
    const std::optional<size_t> at = offset_of_character(box, object.text(), index);
    if (!at || *at == object.size()) return std::nullopt;
    return object.part(*at, *at + utf8::character_at(object.text(), *at).size);
  }
  const auto size = static_cast<int64_t>(object.size());
  if (!object.is_sequence() || index < -size || index >= size) return std::nullopt;
  return object.items()[index < 0 ? index + size : index];
}

Value slice_list(Sandbox& box, const Value& list, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(list.size());
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto bound = [&](const Value& index, int64_t fallback) {
    if (index.is_nothing()) return fallback;
    return std::clamp(index.whole() < 0 ? index.whole() + size : index.whole(), lowest, highest);
  };
  const int64_t first = bound(start, step > 0 ? lowest : highest);
  const int64_t last = bound(stop, step > 0 ? highest : lowest);
  if (step == 1) return list.part(first, std::max(first, last));
  step = std::clamp(step, -size - 1, size + 1);
  ListBuilder result(box);
  for (int64_t i = first; step > 0 ? i < last : i > last; i += step) result.push(list.items()[i]);
  return result.list(list.flavour());
}

}  // namespace

Value get_attribute(Sandbox& box, const Value& object, const Value& name) {
  object.require_defined();
  if (const std::optional<Value> attribute = own_attribute(box, object, name)) return *attribute;
  return own_item(box, object, name).value_or(Value::undefined(name));
}

Value get_item(Sandbox& box, const Value& object, const Value& key) {
  object.require_defined();
  if (const std::optional<Value> item = own_item(box, object, key)) return *item;
  return key.is_text() ? own_attribute(box, object, key).value_or(Value::undefined(key)) : Value();
}

Value get_slice(Sandbox& box, const Value& object, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.whole_or(1);
  if (stride == 0) fail("a slice's step cannot be zero");
  if (object.is_sequence()) return slice_list(box, object, start, stop, stride);
  if (!object.is_text()) object.fail_as_not("a list or a string to slice");
  if (stride == 1) return slice_text(box, object, start, stop);
  TextBuilder text(box);
  for (const Value& character : slice_list(box, iterate(box, object), start, stop, stride).items()) {
    text.append(character);
  }
  return text.text().as(object.flavour());
}

Value iterate(Sandbox& box, const Value& iterable) {
  if (iterable.is_list()) return iterable;
  if (iterable.kind() == Kind::kIterator) {
    auto& rest = iterable.object<Value>();
    return std::exchange(rest, rest.part(0, 0));
  }
  ListBuilder list(box);
  if (iterable.is_dict()) {
    for (const Entry& entry : iterable.entries()) list.push(entry.key);
  } else if (iterable.is_text()) {
    for (size_t at = 0, end = 0; at < iterable.size(); at = end) {
      end = at + utf8::character_at(iterable.text(), at).size;
      list.push(iterable.part(at, end).as(Flavour::kPlain));
    }
  } else if (iterable.is_defined()) {
    fail(fmt::format("cannot loop over {}", iterable.type_name()));
  }
  return list.list();
}

int64_t length_of(Sandbox& box, const Value& value) {
  if (value.is_text()) return count_characters(box, value.text());
  if (value.is_list()) return static_cast<int64_t>(value.size());
  if (value.is_dict()) return std::ssize(value.entries());
  if (value.is_defined()) fail(fmt::format("{} has no length", value.type_name()));
  return 0;
}

}  // namespace trireme::jinja
