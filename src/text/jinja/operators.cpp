#include "text/jinja/operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

[[noreturn]] void fail_on_types(std::string_view verb, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail(fmt::format("cannot {} {} and {}", verb, left.type_name(), right.type_name()));
}

bool is_list_or_tuple(const Value& value) { return value.is_sequence() && value.flavour() != Flavour::kRange; }

bool are_lists_alike(const Value& left, const Value& right) {
  return left.is_list() && right.is_list() &&
         (left.flavour() == right.flavour() || (left.is_tuple() && right.is_tuple()));
}

Value concatenate_texts(Sandbox& box, const Value& left, const Value& right) {
  const std::optional<Stretch> first = Pieces(right).next();
  if (!first) return left.as(Flavour::kPlain);
  auto& store = left.object<TextStore>();
  // An empty stretch at the joint would seem to belong to `left` as well.
  const bool grows =
      store.owner == &box && left.offset() + left.size() == store.bytes.size && left.truth() && first->end > 0;
  TextBuilder sum = grows ? TextBuilder(box, store) : TextBuilder(box);
  if (!grows) sum.append(left);
  sum.append(right);
  return grows ? sum.text().part(left.offset(), store.bytes.size) : sum.text();
}

Value concatenate_lists(Sandbox& box, const Value& left, const Value& right) {
  const auto& store = left.object<ListStore>();
  const bool grows = store.owner == &box && left.offset() + left.size() == store.items.size;
  const Value start = grows ? left : make_list(box, left.items(), left.flavour());
  box.spend(right.size());
  box.append(start.object<ListStore>().items, right.items());
  return start.part(0, left.size() + right.size());
}

Value add(Sandbox& box, const Value& left, const Value& right) {
  if (are_lists_alike(left, right) && is_list_or_tuple(left)) return concatenate_lists(box, left, right);
  if (!left.is_text() || !right.is_text()) fail_on_types("add", left, right);
  if (left.flavour() != Flavour::kMarkup && right.flavour() != Flavour::kMarkup) {
    return concatenate_texts(box, left, right);
  }
  return concatenate_texts(box, escape_html(box, left), escape_html(box, right)).as(Flavour::kMarkup);
}

Value repeat(Sandbox& box, const Value& value, const Value& count) {
  if (!count.is_whole() || !(value.is_text() || is_list_or_tuple(value))) fail_on_types("multiply", value, count);
  const int64_t times = value.size() == 0 ? 0 : count.whole();
  if (value.is_text()) {
    TextBuilder text(box);
    for (int64_t i = 0; i < times; ++i) text.append(value);
    return text.text().as(value.flavour());
  }
  ListBuilder list(box);
  for (int64_t i = 0; i < times; ++i) {
    for (const Value& item : value.items()) list.push(item);
  }
  return list.list(value.flavour());
}

// False if the result does not fit.
bool compute_whole(Operator op, int64_t a, int64_t b, int64_t& result) {
  if (op == Operator::kAdd) return !__builtin_add_overflow(a, b, &result);
  if (op == Operator::kSubtract) return !__builtin_sub_overflow(a, b, &result);
  if (op == Operator::kMultiply) return !__builtin_mul_overflow(a, b, &result);
  if (op == Operator::kPower) {
    for (result = 1; b > 0; b /= 2) {
      if (b % 2 == 1 && __builtin_mul_overflow(result, a, &result)) return false;
      if (b > 1 && __builtin_mul_overflow(a, a, &a)) return false;
    }
    return true;
  }
  // The one divisor with which a quotient can overflow.
  if (b == -1) return !__builtin_sub_overflow(0, op == Operator::kModulo ? 0 : a, &result);
  const bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
  result = op == Operator::kModulo ? a % b + (rounds_up ? b : 0) : a / b - (rounds_up ? 1 : 0);
  return true;
}

double compute_real(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kDivide) return a / b;
  if (op == Operator::kPower) {
    const double power = std::pow(a, b);
    if (!std::isfinite(power)) fail(fmt::format("{} ** {} is not a finite number", a, b));
    return power;
  }
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return op == Operator::kModulo ? std::copysign(rest, b) : std::copysign(std::round((a - rest) / b), a / b);
}

Value compute(Operator op, const Value& left, const Value& right) {
  const bool divides = op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && !right.truth()) fail("division by zero");
  if (!left.is_whole() || !right.is_whole() || op == Operator::kDivide ||
      (op == Operator::kPower && right.whole() < 0)) {
    return Value::real(compute_real(op, left.number(), right.number()));
  }
  int64_t result = 0;
  if (!compute_whole(op, left.whole(), right.whole(), result)) fail_as_unsupported("an integer of more than 64 bits");
  return Value::integer(result);
}

Value calculate(Sandbox& box, Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return compute(op, left, right);
  if (op == Operator::kAdd) return add(box, left, right);
  if (op == Operator::kMultiply) return left.is_whole() ? repeat(box, right, left) : repeat(box, left, right);
  if (op == Operator::kModulo && left.is_text()) return format_with_percent(box, left, right);
  fail_on_types("calculate with", left, right);
}

}  // namespace

Value apply(Sandbox& box, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kJoin: return concatenate_texts(box, to_text(box, left), to_text(box, right));
    case Operator::kEqual: return Value::boolean(equal(box, left, right));
    case Operator::kUnequal: return Value::boolean(!equal(box, left, right));
    case Operator::kLess: return Value::boolean(std::is_lt(compare(box, left, right)));
    case Operator::kLessOrEqual: return Value::boolean(std::is_lteq(compare(box, left, right)));
    case Operator::kGreater: return Value::boolean(std::is_gt(compare(box, left, right)));
    case Operator::kGreaterOrEqual: return Value::boolean(std::is_gteq(compare(box, left, right)));
    case Operator::kIn: return Value::boolean(contains(box, right, left));
    case Operator::kNotIn: return Value::boolean(!contains(box, right, left));
    default: return calculate(box, op, left, right);
  }
}

// NOLINTBEGIN(misc-no-recursion): Sandbox::Level bounds the depth.

bool equal(Sandbox& box, const Value& left, const Value& right) {
  const Sandbox::Level level(box);
  if (left.is_number() && right.is_number()) return std::is_eq(compare(box, left, right));
  if (left.kind() != right.kind()) return false;
  if (left.is_text()) return left.size() == right.size() && std::is_eq(compare(box, left, right));
  if (left.is_list()) {
    if (!are_lists_alike(left, right) || left.size() != right.size()) return false;
    for (size_t i = 0; i < left.size(); ++i) {
      const Value& item = left.items()[i];
      if (!(left.is_sequence() ? equal(box, item, right.items()[i]) : contains(box, right, item))) return false;
    }
    return true;
  }
  if (!left.is_defined() || left.is_same_as(right)) return true;
  if (!left.is_dict() || left.entries().size() != right.entries().size()) return false;
  for (const Entry& entry : left.entries()) {
    const Value* const other = find_entry(box, right.entries(), entry.key);
    if (other == nullptr || !equal(box, entry.value, *other)) return false;
  }
  return true;
}

std::partial_ordering compare(Sandbox& box, const Value& left, const Value& right) {
  const Sandbox::Level level(box);
  if (left.is_whole() && right.is_whole()) return left.whole() <=> right.whole();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (left.is_text() && right.is_text()) {
    box.spend(std::min(left.size(), right.size()) / 16);
    return left.text() <=> right.text();
  }
  if (!are_lists_alike(left, right) || !is_list_or_tuple(left)) fail_on_types("compare", left, right);
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    if (!equal(box, left.items()[i], right.items()[i])) return compare(box, left.items()[i], right.items()[i]);
  }
  return left.size() <=> right.size();
}

bool contains(Sandbox& box, const Value& container, const Value& item) {
  if (container.is_text()) return find_text(box, container.text(), item.text()) != std::string_view::npos;
  if (container.is_dict()) return find_entry(box, container.entries(), item) != nullptr;
  const Value list = iterate(box, container);
  for (size_t i = 0; i < list.size(); ++i) {
    if (!equal(box, list.items()[i], item)) continue;
    if (container.kind() == Kind::kIterator) container.object<Value>() = list.part(i + 1, list.size());
    return true;
  }
  return false;
}

const Value* find_entry(Sandbox& box, std::span<const Entry> entries, const Value& key) {
  if (key.is_dict() || (key.is_list() && !key.is_tuple())) fail(fmt::format("a {} cannot be a key", key.type_name()));
  if (key.is_text()) {
    box.spend_on_bytes(entries.size() * (4 + key.size()));
    return find_entry(entries, key.text());
  }
  for (const Entry& entry : entries) {
    if (equal(box, entry.key, key)) return &entry.value;
  }
  return nullptr;
}

// NOLINTEND(misc-no-recursion)

const Value* find_entry(std::span<const Entry> entries, std::string_view key) {
  for (const Entry& entry : entries) {
    if (entry.key.size() == key.size() && entry.key.is_text() && entry.key.text() == key) return &entry.value;
  }
  return nullptr;
}

void set_entry(Sandbox& box, Entries& entries, const Value& key, const Value& value) {
  const Value* const found = find_entry(box, entries.span(), key);
  if (found == nullptr) return box.push(entries, {key, value});
  *const_cast<Value*>(found) = value;  // it points into `entries`
}

}  // namespace trireme::jinja
