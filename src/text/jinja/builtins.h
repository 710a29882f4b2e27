#pragma once

// The filters, tests, methods and functions that a template may call. None reaches outside the sandbox.

#include <array>
#include <chrono>
#include <optional>

#include "text/jinja/value.h"

namespace trireme::jinja {

struct Call {
  Sandbox& box;
  std::string_view name;
  Value self;  // what is filtered or tested, or whose method this is
  std::span<const Value> positional;
  std::span<const Entry> named;

  // The arguments in the order of `names`, of which the first `required` must be given.
  template <size_t kCount>
  std::array<Value, kCount> bind(const std::string_view (&names)[kCount], size_t required = 0) const {
    std::array<Value, kCount> values;
    bind_into(values, names, required);
    return values;
  }
  // `self`, for a call that takes no arguments.
  const Value& only_self() const {
    bind_into({}, {}, 0);
    return self;
  }

 private:
  void bind_into(std::span<Value> values, std::span<const std::string_view> names, size_t required) const;
};

using Routine = Value (*)(const Call&);

struct Builtin {
  std::string_view name;
  Routine run;  // null for what Python has and we lack
};

// The object of a value of kind kFunction.
struct Function {
  Builtin builtin;
  Value self;
};

// For a name that is not implemented, they give a routine that says so: a template may name it in a branch not taken.
Routine find_filter(std::string_view name);
Routine find_test(std::string_view name);

// Methods that would change their object are undefined, as in Jinja's immutable sandbox.
std::optional<Value> find_method(Sandbox& box, const Value& object, const Value& name);
std::optional<Value> find_global(Sandbox& box, std::string_view name, std::chrono::year_month_day today);

// For the files that hold the tables.
std::span<const Builtin> text_filters();
std::span<const Builtin> list_filters();
std::span<const Builtin> number_filters();
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
Value make_function(Sandbox& box, const Builtin& builtin, const Value& self);
Value entry_pairs(Sandbox& box, const Value& dict);
Value truncated(double number);  // int()

}  // namespace trireme::jinja
