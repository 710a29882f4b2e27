#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

template <Side kSide>
Value stripped(const Call& call) {
  return strip(call.box, call.self, call.bind({"chars"})[0], kSide);
}

template <Side kFrom>
Value split_up(const Call& call) {
  const auto [separator, most] = call.bind({"sep", "maxsplit"});
  return split(call.box, call.self, separator, most.whole_or(-1), kFrom);
}

template <Side kFrom>
Value partition(const Call& call) {
  const auto [separator] = call.bind({"sep"}, 1);
  if (separator.text().empty()) fail("cannot split at an empty separator");
  const size_t size = call.self.size();
  const size_t found = find_text(call.box, call.self.text(), separator.text(), kFrom);
  const size_t begin = found != std::string_view::npos ? found : (kFrom == Side::kLeft ? size : 0);
  const size_t end = found != std::string_view::npos ? found + separator.size() : begin;
  const std::array parts = {call.self.part(0, begin), call.self.part(begin, end), call.self.part(end, size)};
  return make_list(call.box, parts, Flavour::kTuple);
}

bool has_at(Sandbox& box, const Value& text, const Value& affix, Side side) {
  box.spend_on_bytes(affix.text().size());
  return side == Side::kLeft ? text.text().starts_with(affix.text()) : text.text().ends_with(affix.text());
}

template <Side kSide>
Value has_affix(const Call& call) {
  const auto [affix, start, end] = call.bind({"prefix", "start", "end"}, 1);
  const Value text = slice_text(call.box, call.self, start, end);
  for (const Value& one : affix.is_tuple() ? affix.items() : std::span(&affix, 1)) {
    if (has_at(call.box, text, one, kSide)) return Value::boolean(true);
  }
  return Value::boolean(false);
}

template <Side kSide>
Value without_affix(const Call& call) {
  const auto [affix] = call.bind({"prefix"}, 1);
  if (!has_at(call.box, call.self, affix, kSide)) return call.self;
  const size_t size = call.self.size();
  return kSide == Side::kLeft ? call.self.part(affix.size(), size) : call.self.part(0, size - affix.size());
}

template <Side kFrom, bool kMustFind>
Value find(const Call& call) {
  const auto [part, start, end] = call.bind({"sub", "start", "end"}, 1);
  const Value text = slice_text(call.box, call.self, start, end);
  const size_t at = find_text(call.box, text.text(), part.text(), kFrom);
  if (at == std::string_view::npos && kMustFind) fail("index did not find the substring");
  if (at == std::string_view::npos) return Value::integer(-1);
  return Value::integer(length_of(call.box, call.self.part(0, text.offset() - call.self.offset() + at)));
}

Value count_parts(const Call& call) {
  const auto [part, start, end] = call.bind({"sub", "start", "end"}, 1);
  const Value text = slice_text(call.box, call.self, start, end);
  if (part.text().empty()) return Value::integer(length_of(call.box, text) + 1);
  return Value::integer(length_of(call.box, split(call.box, text, part, -1, Side::kLeft)) - 1);
}

Value replaced(const Call& call) {
  const auto [old_part, new_part, count] = call.bind({"old", "new", "count"}, 2);
  const bool is_markup = call.self.flavour() == Flavour::kMarkup;
  return replace(call.box, call.self, old_part, is_markup ? escape_html(call.box, new_part) : new_part,
                 count.whole_or(-1))
      .as(call.self.flavour());
}

Value join_method(const Call& call) {
  const std::span<const Value> parts = iterate(call.box, call.bind({"iterable"}, 1)[0]).items();
  TextBuilder out(call.box);
  for (const Value& part : parts) {
    if (&part != parts.data()) out.append(call.self);
    out.append(part);
  }
  return out.text();
}

template <Side kSide>
Value padded(const Call& call) {
  const auto [width, filling] = call.bind({"width", "fillchar"}, 1);
  if (filling.is_given() && count_characters(call.box, filling.text()) != 1) fail("the filling must be one character");
  return pad(call.box, call.self, width.whole(), filling.is_given() ? filling.text() : " ", kSide);
}

Value zero_filled(const Call& call) {
  const int64_t width = std::max<int64_t>(call.bind({"width"}, 1)[0].whole(), 0);
  const int64_t sign = call.self.text().starts_with('-') || call.self.text().starts_with('+') ? 1 : 0;
  return apply(call.box, Operator::kJoin, call.self.part(0, sign),
               pad(call.box, call.self.part(sign, call.self.size()), width - sign, "0", Side::kLeft));
}

template <Case kCase>
Value in_case_method(const Call& call) {
  return change_case(call.box, call.only_self(), kCase);
}

template <bool (*kHolds)(char32_t)>
Value consists_of(const Call& call) {
  const std::string_view text = call.only_self().text();
  size_t at = 0;
  while (at < text.size() && kHolds(utf8::character_at(text, at).code)) at += utf8::character_at(text, at).size;
  call.box.spend(at);
  return Value::boolean(at == text.size() && at > 0);
}

constexpr Builtin kOfTexts[] = {
    {"strip", stripped<Side::kBoth>},
    {"lstrip", stripped<Side::kLeft>},
    {"rstrip", stripped<Side::kRight>},
    {"startswith", has_affix<Side::kLeft>},
    {"endswith", has_affix<Side::kRight>},
    {"split", split_up<Side::kLeft>},
    {"rsplit", split_up<Side::kRight>},
    {"splitlines", [](const Call& c) { return split_lines(c.box, c.self, c.bind({"keepends"})[0].truth()); }},
    {"partition", partition<Side::kLeft>},
    {"rpartition", partition<Side::kRight>},
    {"removeprefix", without_affix<Side::kLeft>},
    {"removesuffix", without_affix<Side::kRight>},
    {"replace", replaced},
    {"join", join_method},
    {"format", [](const Call& c) { return format_with_braces(c.box, c.self, c.positional, c.named); }},
    {"find", find<Side::kLeft, false>},
    {"rfind", find<Side::kRight, false>},
    {"index", find<Side::kLeft, true>},
    {"rindex", find<Side::kRight, true>},
    {"count", count_parts},
    {"lower", in_case_method<Case::kLower>},
    {"upper", in_case_method<Case::kUpper>},
    {"capitalize", in_case_method<Case::kCapitalized>},
    {"title", in_case_method<Case::kTitle>},
    {"ljust", padded<Side::kRight>},
    {"rjust", padded<Side::kLeft>},
    {"center", padded<Side::kBoth>},
    {"zfill", zero_filled},
    {"isspace", consists_of<is_space>},
    {"isalpha", consists_of<is_letter>},
    {"isalnum", consists_of<is_alphanumeric>},
    {"isdigit", consists_of<is_digit>},
    {"isdecimal", consists_of<is_digit>},
    {"islower", [](const Call& c) { return Value::boolean(has_case(c.box, c.only_self().text(), Case::kLower)); }},
    {"isupper", [](const Call& c) { return Value::boolean(has_case(c.box, c.only_self().text(), Case::kUpper)); }},
    {"casefold"},
    {"encode"},
    {"expandtabs"},
    {"format_map"},
    {"isascii"},
    {"isidentifier"},
    {"isnumeric"},
    {"isprintable"},
    {"istitle"},
    {"maketrans"},
    {"swapcase"},
    {"translate"},
};

Value copy(const Call& call) { return call.only_self(); }

Value index_of_item(const Call& call) {
  const auto [item] = call.bind({"value"}, 1);
  for (size_t i = 0; i < call.self.size(); ++i) {
    if (equal(call.box, call.self.items()[i], item)) return Value::integer(static_cast<int64_t>(i));
  }
  fail("index did not find the item");
}

Value count_items(const Call& call) {
  const Value item = call.bind({"value"}, 1)[0];
  return Value::integer(
      std::ranges::count_if(call.self.items(), [&](const Value& other) { return equal(call.box, other, item); }));
}

constexpr Builtin kOfLists[] = {{"index", index_of_item}, {"count", count_items}, {"copy", copy}};

Value get(const Call& call) {
  const auto [key, fallback] = call.bind({"key", "default"}, 1);
  const Value* const found = find_entry(call.box, call.self.entries(), key);
  return found != nullptr ? *found : (fallback.is_given() ? fallback : Value::none());
}

Value values(const Call& call) {
  ListBuilder list(call.box);
  for (const Entry& entry : call.only_self().entries()) list.push(entry.value);
  return list.list(Flavour::kValues);
}

constexpr Builtin kOfDicts[] = {
    {"get", get},
    {"items", [](const Call& c) { return entry_pairs(c.box, c.only_self()).as(Flavour::kItems); }},
    {"keys", [](const Call& c) { return iterate(c.box, c.only_self()).as(Flavour::kKeys); }},
    {"values", values},
    {"copy", copy},
};

bool changes_dict(std::string_view name) {
  return name == "update" || name == "pop" || name == "popitem" || name == "clear" || name == "setdefault";
}

}  // namespace

std::optional<Value> find_method(Sandbox& box, const Value& object, const Value& name) {
  const Builtin* method = nullptr;
  if (object.is_text()) method = find_builtin(kOfTexts, name.text());
  if (object.is_sequence()) method = find_builtin(kOfLists, name.text());
  if (object.is_dict()) {
    if (changes_dict(name.text())) return Value::undefined(name);
    method = find_builtin(kOfDicts, name.text());
  }
  return method != nullptr ? std::optional(make_function(box, *method, object)) : std::nullopt;
}

}  // namespace trireme::jinja
