#include "text/jinja/builtins.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace trireme::jinja {
namespace {

Value unknown_filter(const Call& call) { fail_as_unsupported(fmt::format("the filter '{}'", shorten(call.name))); }
Value unknown_test(const Call& call) { fail_as_unsupported(fmt::format("the test '{}'", shorten(call.name))); }

template <Kind... kKinds>
Value is_of_kind(const Call& call) {
  const Kind kind = call.only_self().kind();
  return Value::boolean(((kind == kKinds) || ...));
}

template <Operator kOperator>
Value relates(const Call& call) {
  return apply(call.box, kOperator, call.self, call.bind({"other"}, 1)[0]);
}

template <Case kCase>
Value is_in_case(const Call& call) {
  return Value::boolean(has_case(call.box, to_text(call.box, call.only_self()).text(), kCase));
}

Value leaves(const Call& call, const Value& divisor, int64_t remainder) {
  return Value::boolean(
      equal(call.box, apply(call.box, Operator::kModulo, call.self, divisor), Value::integer(remainder)));
}

template <int64_t kRemainder>
Value has_parity(const Call& call) {
  call.only_self();
  return leaves(call, Value::integer(2), kRemainder);
}

// Python's undefined can be called, measured and looped over.
constexpr Builtin kTests[] = {
    {"defined", [](const Call& c) { return Value::boolean(c.only_self().is_defined()); }},
    {"undefined", is_of_kind<Kind::kUndefined>},
    {"none", is_of_kind<Kind::kNone>},
    {"boolean", is_of_kind<Kind::kBool>},
    {"integer", is_of_kind<Kind::kInt>},
    {"float", is_of_kind<Kind::kFloat>},
    {"number", is_of_kind<Kind::kBool, Kind::kInt, Kind::kFloat>},
    {"string", is_of_kind<Kind::kText>},
    {"mapping", is_of_kind<Kind::kDict>},
    {"callable", is_of_kind<Kind::kUndefined, Kind::kFunction, Kind::kMacro, Kind::kLoop>},
    {"iterable", is_of_kind<Kind::kUndefined, Kind::kText, Kind::kList, Kind::kDict, Kind::kIterator, Kind::kLoop>},
    {"sequence",
     [](const Call& c) {
       return c.self.is_sequence() ? Value::boolean(true) : is_of_kind<Kind::kUndefined, Kind::kText, Kind::kDict>(c);
     }},
    {"true", [](const Call& c) { return Value::boolean(c.only_self().is_same_as(Value::boolean(true))); }},
    {"false", [](const Call& c) { return Value::boolean(c.only_self().is_same_as(Value::boolean(false))); }},
    {"sameas", [](const Call& c) { return Value::boolean(c.self.is_same_as(c.bind({"other"}, 1)[0])); }},
    {"escaped", [](const Call& c) { return Value::boolean(c.only_self().flavour() == Flavour::kMarkup); }},
    {"filter", [](const Call& c) { return Value::boolean(find_filter(c.only_self().text()) != unknown_filter); }},
    {"test", [](const Call& c) { return Value::boolean(find_test(c.only_self().text()) != unknown_test); }},
    {"lower", is_in_case<Case::kLower>},
    {"upper", is_in_case<Case::kUpper>},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"divisibleby", [](const Call& c) { return leaves(c, c.bind({"num"}, 1)[0], 0); }},
    {"in", relates<Operator::kIn>},
    {"eq", relates<Operator::kEqual>},
    {"==", relates<Operator::kEqual>},
    {"equalto", relates<Operator::kEqual>},
    {"ne", relates<Operator::kUnequal>},
    {"!=", relates<Operator::kUnequal>},
    {"lt", relates<Operator::kLess>},
    {"<", relates<Operator::kLess>},
    {"lessthan", relates<Operator::kLess>},
    {"le", relates<Operator::kLessOrEqual>},
    {"<=", relates<Operator::kLessOrEqual>},
    {"gt", relates<Operator::kGreater>},
    {">", relates<Operator::kGreater>},
    {"greaterthan", relates<Operator::kGreater>},
    {"ge", relates<Operator::kGreaterOrEqual>},
    {">=", relates<Operator::kGreaterOrEqual>},
};

}  // namespace

void Call::bind_into(std::span<Value> values, std::span<const std::string_view> names, size_t required) const {
  if (positional.size() > values.size()) {
    fail(fmt::format("'{}' takes at most {}", name, count_of(std::ssize(values), "argument")));
  }
  std::ranges::fill(values, Value().as(Flavour::kAbsent));
  std::ranges::copy(positional, values.begin());
  for (const Entry& argument : named) {
    const size_t place = std::ranges::find(names, argument.key.text()) - names.begin();
    if (place == names.size() || values[place].is_given()) {
      fail(fmt::format("'{}' cannot take the argument '{}'", name, shorten(argument.key.text())));
    }
    values[place] = argument.value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!values[i].is_given()) fail(fmt::format("'{}' needs the argument '{}'", name, names[i]));
  }
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

Routine find_filter(std::string_view name) {
  for (const std::span<const Builtin> table : {text_filters(), list_filters(), number_filters()}) {
    if (const Builtin* const filter = find_builtin(table, name)) return filter->run;
  }
  return unknown_filter;
}

Routine find_test(std::string_view name) {
  const Builtin* const test = find_builtin(kTests, name);
  return test != nullptr ? test->run : unknown_test;
}

Value make_function(Sandbox& box, const Builtin& builtin, const Value& self) {
  return {Kind::kFunction, box.make(Function{builtin, self})};
}

Value entry_pairs(Sandbox& box, const Value& dict) {
  if (!dict.is_dict()) dict.fail_as_not("a dict");
  ListBuilder pairs(box);
  for (const Entry& entry : dict.entries()) pairs.push(make_pair(box, entry.key, entry.value));
  return pairs.list();
}

}  // namespace trireme::jinja
