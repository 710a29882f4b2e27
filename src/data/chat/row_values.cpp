#include "data/chat/row_values.h"

#include <fmt/format.h>

#include "base/wording.h"
#include "data/rows/row.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace trireme {

using jinja::Sandbox;
using jinja::Value;

Value read_json(Sandbox& box, std::string_view text, std::string_view what, bool keeps_digits) {
  const auto parse = [&](std::string_view json) {
    if (jinja::without_spaces(json).empty()) return Value::none();
    return keeps_digits ? from_json_keeping_digits(box, json) : from_json(box, json);
  };
  try {
    const Value value = parse(text);
    return value.is_text() ? parse(value.text()) : value;
  } catch (const jinja::Fault& fault) {
    throw BadRow{fmt::format("{} cannot be read as JSON: {}", what, fault.problem), "correct the row, or remove it"};
  }
}

Value field(const Value& object, std::string_view key) {
  const Value* const found = object.is_dict() ? find_entry(object.entries(), key) : nullptr;
  return found != nullptr && found->kind() != jinja::Kind::kNone ? *found : Value();
}

Value with_fields(Sandbox& box, const Value& object, std::initializer_list<std::pair<std::string_view, Value>> fields) {
  jinja::Entries entries;
  if (object.is_dict()) box.append(entries, object.entries());
  for (const auto& [key, value] : fields) set_entry(box, entries, make_text(box, key), value);
  return make_dict(box, entries);
}

Value as_functions(Sandbox& box, const Value& list) {
  jinja::ListBuilder functions(box);
  for (const Value& item : list.items()) {
    functions.push(field(item, "function").is_defined()
                       ? item
                       : with_fields(box, {}, {{"type", make_text(box, "function")}, {"function", item}}));
  }
  return functions.list();
}

Value function_of(const Value& item) { return field(item, "function").is_dict() ? field(item, "function") : item; }

std::string shown(Sandbox& box, const Value& value) { return printable(shorten(to_json(box, value).text())); }

}  // namespace trireme
