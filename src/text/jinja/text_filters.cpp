#include "text/jinja/builtins.h"
#include "text/jinja/json.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

Value text_of(const Call& call) { return to_text(call.box, call.self); }
Value only_text_of(const Call& call) { return to_text(call.box, call.only_self()); }

template <Case kCase>
Value in_case(const Call& call) {
  return change_case(call.box, only_text_of(call), kCase);
}

Value escape(const Call& call) { return escape_html(call.box, only_text_of(call)); }

// A text is taken as it is, and a number for so many spaces.
Value indentation(Sandbox& box, const Value& width) {
  return width.is_text() ? width : pad(box, make_text(box, ""), width.whole(), " ", Side::kLeft);
}

Value indent(const Call& call) {
  const auto [width, first, blank] = call.bind({"width", "first", "blank"});
  const Value margin = indentation(call.box, width.is_given() ? width : Value::integer(4));
  const Value ended = apply(call.box, Operator::kAdd, call.self, make_text(call.box, "\n"));
  const Value lines = split_lines(call.box, ended, /*keep_ends=*/false);
  TextBuilder out(call.box);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.append("\n");
    if (i == 0 ? first.truth() : blank.truth() || lines.items()[i].truth()) out.append(margin);
    out.append(lines.items()[i]);
  }
  return out.text().as(call.self.flavour());
}

Value truncate(const Call& call) {
  const auto [length, cuts_words, end, leeway] = call.bind({"length", "killwords", "end", "leeway"});
  Sandbox& box = call.box;
  const Value ending = end.is_given() ? end : make_text(box, "...");
  const int64_t most = length.whole_or(255);
  if (most < length_of(box, ending) || leeway.whole_or(0) < 0) fail("truncate's length or leeway is too small");
  if (length_of(box, call.self) - most <= leeway.whole_or(5)) return call.self;
  Value start = slice_text(box, call.self, Value::none(), Value::integer(most - length_of(box, ending)));
  if (!cuts_words.truth()) start = split(box, start, make_text(box, " "), 1, Side::kRight).items().front();
  return apply(box, Operator::kAdd, start, ending);
}

Value count_words(const Call& call) {
  const std::string_view text = only_text_of(call).text();
  call.box.spend(text.size());
  int64_t words = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size(); at += utf8::character_at(text, at).size) {
    const bool belongs = text[at] == '_' || is_alphanumeric(utf8::character_at(text, at).code);
    if (belongs && !in_word) ++words;
    in_word = belongs;
  }
  return Value::integer(words);
}

Value replace_text(const Call& call) {
  const auto [old_part, new_part, count] = call.bind({"old", "new", "count"}, 2);
  return replace(call.box, text_of(call), to_text(call.box, old_part), to_text(call.box, new_part), count.whole_or(-1));
}

Value format(const Call& call) {
  if (call.named.empty()) {
    return format_with_percent(call.box, text_of(call), make_list(call.box, call.positional, Flavour::kTuple));
  }
  if (!call.positional.empty()) fail("'format' takes arguments by position or by name, not both");
  Entries named;
  call.box.append(named, call.named);
  return format_with_percent(call.box, text_of(call), make_dict(call.box, named));
}

// Transformers' own, which unlike Jinja's leaves HTML and the order of keys alone.
Value tojson(const Call& call) {
  const auto [ascii, width, separators, sort_keys] = call.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ascii = ascii.truth(), .sort_keys = sort_keys.truth()};
  if (!width.is_nothing()) {
    style.indent = indentation(call.box, width).text();
    style.item_separator = ",";
  }
  if (!separators.is_nothing()) {
    const std::span<const Value> pair = iterate(call.box, separators).items();
    if (pair.size() != 2) fail("tojson's separators must be a pair");
    style.item_separator = pair[0].text();
    style.key_separator = pair[1].text();
  }
  return to_json(call.box, call.self, style);
}

Value or_default(const Call& call) {
  const auto [fallback, if_false] = call.bind({"default_value", "boolean"});
  if (if_false.truth() ? call.self.truth() : call.self.is_defined()) return call.self;
  return fallback.is_given() ? fallback : make_text(call.box, "");
}

constexpr Builtin kTextFilters[] = {
    {"trim", [](const Call& c) { return strip(c.box, text_of(c), c.bind({"chars"})[0], Side::kBoth); }},
    {"tojson", tojson},
    {"string", only_text_of},
    {"default", or_default},
    {"d", or_default},
    {"lower", in_case<Case::kLower>},
    {"upper", in_case<Case::kUpper>},
    {"capitalize", in_case<Case::kCapitalized>},
    {"title", in_case<Case::kFilterTitle>},
    {"replace", replace_text},
    {"format", format},
    {"indent", indent},
    {"truncate", truncate},
    {"wordcount", count_words},
    {"center",
     [](const Call& c) { return pad(c.box, text_of(c), c.bind({"width"})[0].whole_or(80), " ", Side::kBoth); }},
    {"safe", [](const Call& c) { return only_text_of(c).as(Flavour::kMarkup); }},
    {"escape", escape},
    {"e", escape},
    {"forceescape", [](const Call& c) { return escape_html(c.box, only_text_of(c).as(Flavour::kPlain)); }},
};

}  // namespace

std::span<const Builtin> text_filters() { return kTextFilters; }

}  // namespace trireme::jinja
