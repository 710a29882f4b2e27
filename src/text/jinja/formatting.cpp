// The part of printing.h that fills in patterns.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/wording.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";

// How one value is to be written.
struct Field {
  std::string_view filling = " ";
  char alignment = 0;  // < > ^, or = for filling after the sign
  char sign = 0;       // + or a space
  int64_t width = 0;
  bool groups = false;  // of three digits
  int64_t precision = -1;
  char type = 0;
};

// Takes the first byte off `text` if it is one of `choices`, and returns it; else 0.
char take_one_of(std::string_view& text, std::string_view choices) {
  if (text.empty() || choices.find(text[0]) == std::string_view::npos) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

int64_t take_number(std::string_view& text) {
  int64_t number = 0;
  while (const char digit = take_one_of(text, kDigits)) {
    number = 10 * number + (digit - '0');
    if (number > 10'000) fail_as_unsupported("a width, precision or index above 10,000");
  }
  return number;
}

std::string digits_of(const Value& value, const Field& field) {
  if (field.type == 'd' || field.type == 'x' || field.type == 'X' || field.type == 'o' || field.type == 'b') {
    if (field.precision >= 0) fail_as_unsupported("a precision for an integer");
    return fmt::format(fmt::runtime(fmt::format("{{:{}}}", field.type)), value.whole());
  }
  if (field.type == 0 && field.precision >= 0) fail_as_unsupported("a precision with no type");
  if (field.type == 0) return value.is_whole() ? std::to_string(value.whole()) : float_repr(value.number());
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  if (precision > 100) fail_as_unsupported("a number with more than 100 decimals");
  if (field.type == '%') return fmt::format("{:.{}f}%", 100 * value.number(), precision);
  return fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", precision, field.type)), value.number());
}

void append_field(TextBuilder& out, const Value& value, Field field) {
  Sandbox& box = out.box();
  const bool is_number = field.type != 's' && (field.type != 0 || value.is_number());
  Value text = value;
  if (is_number) {
    std::string digits = digits_of(value, field);
    if (field.sign != 0 && !digits.starts_with('-')) digits.insert(0, 1, field.sign);
    const size_t sign_size = digits.find_first_not_of("+- ");
    const size_t whole_end = std::min(digits.find_first_not_of(kDigits, sign_size), digits.size());
    for (size_t at = whole_end; field.groups && at > sign_size + 3; at -= 3) digits.insert(at - 3, ",");
    text = make_text(box, digits);
    if (field.alignment == '=') {
      out.append(text.part(0, sign_size));
      text = text.part(sign_size, text.size());
      field.width -= static_cast<int64_t>(sign_size);
    }
  } else if (field.precision >= 0) {
    text = slice_text(box, text, Value::none(), Value::integer(field.precision));
  }
  const int64_t missing = field.width == 0 ? 0 : std::max<int64_t>(0, field.width - length_of(box, text));
  const bool goes_left = field.alignment == '<' || (field.alignment == 0 && !is_number);
  const int64_t before = field.alignment == '^' ? missing / 2 : (goes_left ? 0 : missing);
  out.repeat(field.filling, before);
  out.append(text);
  out.repeat(field.filling, missing - before);
}

// Takes what follows a % and its key.
Field take_percent_field(std::string_view& rest) {
  Field field{.alignment = '>'};
  while (const char flag = take_one_of(rest, "-+ 0")) {
    if (flag == '-' || (flag == '0' && field.alignment != '<')) field.alignment = flag == '-' ? '<' : '=';
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
  }
  field.width = take_number(rest);
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take_one_of(rest, "srdixXoeEfFgG");
  if (field.type == 0) fail_as_unsupported(fmt::format("the format '%{}'", shorten(rest, 8)));
  if (field.type == 'i') field.type = 'd';
  if (field.alignment == '=' && field.type != 's' && field.type != 'r') field.filling = "0";
  return field;
}

// Reads what follows the colon in braces.
Field read_brace_field(std::string_view rest) {
  Field field;
  const size_t first = rest.empty() ? 0 : utf8::character_at(rest, 0).size;
  const bool has_filling = rest.find_first_of("<>^=", first) == first;
  if (has_filling) field.filling = rest.substr(0, first);
  rest.remove_prefix(has_filling ? first : 0);
  field.alignment = take_one_of(rest, "<>^=");
  field.sign = take_one_of(rest, "+ ");
  if (take_one_of(rest, "0") != 0 && !has_filling) {
    field.filling = "0";
    if (field.alignment == 0) field.alignment = '=';
  }
  field.width = take_number(rest);
  field.groups = take_one_of(rest, ",") != 0;
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take_one_of(rest, "sdbxXoeEfFgG%");
  if (!rest.empty()) fail_as_unsupported(fmt::format("'{}' in a format", shorten(rest, 8)));
  return field;
}

// The value that a field such as `0`, `name.role` or `[2]` names. `next` counts the fields that name no argument.
Value look_up(Sandbox& box, std::string_view path, std::span<const Value> positional, std::span<const Entry> named,
              size_t& next) {
  const auto take_key = [&](std::string_view ends) {
    std::string_view key = path.substr(0, path.find_first_of(ends));
    path.remove_prefix(key.size());
    const bool is_index = !key.empty() && key.find_first_not_of(kDigits) == std::string_view::npos;
    return is_index ? Value::integer(take_number(key)) : make_text(box, key);
  };
  const Value first = take_key(".[");
  const Value* found = nullptr;
  if (first.is_text() && first.truth()) {
    found = find_entry(box, named, first);
  } else if (const size_t index = first.is_text() ? next++ : first.whole(); index < positional.size()) {
    found = &positional[index];
  }
  if (found == nullptr) fail("the format has a field for which there is no argument");
  Value value = *found;
  while (const char opening = take_one_of(path, ".[")) {
    value = opening == '.' ? get_attribute(box, value, take_key(".[")) : get_item(box, value, take_key("]"));
    take_one_of(path, "]");
  }
  return value;
}

// Appends the pattern's text from `rest` up to the first of `marks`, and takes it off `rest`. False at the end.
bool copy_up_to(TextBuilder& out, const Value& pattern, std::string_view& rest, std::string_view marks) {
  const size_t begin = pattern.size() - rest.size();
  const size_t size = std::min(rest.find_first_of(marks), rest.size());
  out.box().spend(size / 2);
  out.append(pattern.part(begin, begin + size));
  rest.remove_prefix(size);
  return !rest.empty();
}

}  // namespace

Value format_with_percent(Sandbox& box, const Value& pattern, const Value& arguments) {
  const std::span<const Value> values = arguments.is_tuple() ? arguments.items() : std::span(&arguments, 1);
  size_t used = 0;
  TextBuilder out(box);
  for (std::string_view rest = pattern.text(); copy_up_to(out, pattern, rest, "%");) {
    rest.remove_prefix(1);
    if (take_one_of(rest, "%") != 0) {
      out.append("%");
      continue;
    }
    const Value* found = nullptr;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : 0; close != 0 && close < rest.size()) {
      found = find_entry(box, arguments.entries(), make_text(box, rest.substr(1, close - 1)));
      rest.remove_prefix(close + 1);
    } else if (used < values.size()) {
      found = &values[used++];
    }
    if (found == nullptr) fail("the format has a field for which there is no argument");
    Field field = take_percent_field(rest);
    Value value = field.type == 'r' ? to_repr(box, *found) : (field.type == 's' ? to_text(box, *found) : *found);
    if (field.type == 'r') field.type = 's';
    if (field.type == 'd' && value.kind() == Kind::kFloat) value = truncated(value.number());
    append_field(out, value, field);
  }
  const bool takes_keys = arguments.is_dict() || (arguments.is_list() && !arguments.is_tuple());
  if (used < values.size() && !takes_keys) fail("the format has fewer fields than there are arguments");
  return out.text();
}

Value format_with_braces(Sandbox& box, const Value& pattern, std::span<const Value> positional,
                         std::span<const Entry> named) {
  size_t next = 0;
  TextBuilder out(box);
  for (std::string_view rest = pattern.text(); copy_up_to(out, pattern, rest, "{}");) {
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      out.append(rest.substr(0, 1));
      rest.remove_prefix(2);
      continue;
    }
    const size_t close = rest.find('}');
    if (close == 0 || close == std::string_view::npos) fail("the format has a brace with no partner");
    box.spend(close);
    std::string_view inside = rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    const std::string_view path = inside.substr(0, inside.find_first_of("!:"));
    inside.remove_prefix(path.size());
    Value value = look_up(box, path, positional, named, next);
    if (take_one_of(inside, "!") != 0) {
      value = take_one_of(inside, "rs") == 'r' ? to_repr(box, value) : to_text(box, value);
    }
    take_one_of(inside, ":");
    append_field(out, inside.empty() ? to_text(box, value) : value, read_brace_field(inside));
  }
  return out.text();
}

}  // namespace trireme::jinja
