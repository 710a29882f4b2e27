#include "text/jinja/printing.h"

#include <fmt/format.h>

#include <cmath>

#include "text/jinja/letters.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

void append_quoted(TextBuilder& out, const Value& text) {
  const auto holds = [&](char mark) { return text.text().find(mark) != std::string_view::npos; };
  const std::string_view quote = holds('\'') && !holds('"') ? "\"" : "'";
  out.append(quote);
  append_rewritten(out, text, [&](char32_t code, size_t, std::string& to) {
    if (code == '\\' || code == static_cast<char32_t>(quote[0])) to += '\\';
    if (is_printable(code)) return utf8::append(code, to);
    to += code == '\n' ? "\\n" : (code == '\r' ? "\\r" : (code == '\t' ? "\\t" : escape_of(code)));
  });
  out.append(quote);
}

// NOLINTBEGIN(misc-no-recursion): Sandbox::Level bounds the depth.

void append_repr(TextBuilder& out, const Value& value);

void append_items(TextBuilder& out, const Value& list) {
  out.append(list.is_tuple() ? "(" : "[");
  for (size_t i = 0; i < list.size(); ++i) {
    if (i > 0) out.append(", ");
    append_repr(out, list.items()[i]);
  }
  out.append(list.is_tuple() ? (list.size() == 1 ? ",)" : ")") : "]");
}

void append_entries(TextBuilder& out, std::span<const Entry> entries) {
  out.append("{");
  for (const Entry& entry : entries) {
    if (&entry != entries.data()) out.append(", ");
    append_repr(out, entry.key);
    out.append(": ");
    append_repr(out, entry.value);
  }
  out.append("}");
}

void append_repr(TextBuilder& out, const Value& value) {
  const Sandbox::Level level(out.box());
  if (value.flavour() == Flavour::kRange) fail_as_unsupported("printing a range");
  if (value.flavour() == Flavour::kMarkup || (value.is_list() && !value.is_sequence())) {
    out.append(fmt::format("{}(", value.type_name()));
    append_repr(out, value.as(Flavour::kPlain));
    return out.append(")");
  }
  if (value.flavour() == Flavour::kSpelled) return out.append(value.digits());
  switch (value.kind()) {
    case Kind::kUndefined: return out.append("Undefined");
    case Kind::kNone: return out.append("None");
    case Kind::kBool: return out.append(value.truth() ? "True" : "False");
    case Kind::kInt: return out.append(std::to_string(value.whole()));
    case Kind::kFloat: return out.append(float_repr(value.number()));
    case Kind::kText: return append_quoted(out, value);
    case Kind::kList: return append_items(out, value);
    case Kind::kDict: return append_entries(out, value.entries());
    case Kind::kNamespace:
      out.append("<Namespace ");
      append_entries(out, value.entries());
      return out.append(">");
    // Python would print its address.
    default: fail_as_unsupported(fmt::format("printing a {}", value.type_name()));
  }
}

// NOLINTEND(misc-no-recursion)

}  // namespace

Value to_text(Sandbox& box, const Value& value) {
  if (value.is_text()) return value;
  return value.is_defined() ? to_repr(box, value) : make_text(box, "");
}

Value to_repr(Sandbox& box, const Value& value) {
  TextBuilder out(box);
  append_repr(out, value);
  return out.text();
}

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::string escape_of(char32_t code) {
  const auto number = static_cast<uint32_t>(code);
  if (number <= 0xff) return fmt::format("\\x{:02x}", number);
  return number <= 0xffff ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

}  // namespace trireme::jinja
