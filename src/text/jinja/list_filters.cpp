#include <algorithm>
#include <charconv>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

std::span<const Value> items_of(const Call& call) { return iterate(call.box, call.self).items(); }
// `map` and `select` take anything false, even None, for an empty list.
std::span<const Value> items_if_any(const Call& call) {
  return call.self.truth() ? items_of(call) : std::span<const Value>();
}

// The part of `item` that an attribute such as "function.name" or "0" names; all of it if there is no attribute.
Value pick(Sandbox& box, Value item, const Value& attribute, const Value& fallback = Value::none()) {
  if (attribute.is_nothing()) return item;
  const auto descend = [&](const Value& key) {
    item = get_item(box, item, key);
    if (!item.is_defined() && !fallback.is_nothing()) item = fallback;
  };
  if (!attribute.is_text()) descend(attribute);
  for (size_t at = 0, end = 0; attribute.is_text() && at <= attribute.size(); at = end + 1) {
    end = std::min(attribute.text().find('.', at), attribute.size());
    box.spend_on_bytes(end - at);
    const char* const text = attribute.text().data();
    uint32_t index = 0;
    const auto [stop, error] = std::from_chars(text + at, text + end, index);
    descend(error == std::errc() && stop == text + end ? Value::integer(index) : attribute.part(at, end));
  }
  return item;
}

Value folded(Sandbox& box, const Value& key, const Value& case_sensitive) {
  return key.is_text() && !case_sensitive.truth() ? change_case(box, key, Case::kLower) : key;
}

// Each item as a value, under the key that `key_of` gives it, in the order of the keys.
template <class KeyOf>
std::vector<Entry> sorted_by(Sandbox& box, std::span<const Value> items, bool reverse, KeyOf key_of) {
  std::vector<Entry> keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.push_back({key_of(item), item});
  std::stable_sort(keyed.begin(), keyed.end(), [&](const Entry& a, const Entry& b) {
    return std::is_lt(reverse ? compare(box, b.key, a.key) : compare(box, a.key, b.key));
  });
  return keyed;
}

Value values_of(Sandbox& box, std::span<const Entry> entries) {
  ListBuilder list(box);
  for (const Entry& entry : entries) list.push(entry.value);
  return list.list();
}

Value sort(const Call& call) {
  Sandbox& box = call.box;
  const auto arguments = call.bind({"reverse", "case_sensitive", "attribute"});
  const Value attributes = arguments[2].is_text() ? split(box, arguments[2], make_text(box, ","), -1, Side::kLeft)
                                                  : make_list(box, std::span(arguments).last(1));
  return values_of(box, sorted_by(box, items_of(call), arguments[0].truth(), [&](const Value& item) {
                     ListBuilder keys(box);
                     for (const Value& name : attributes.items()) {
                       keys.push(folded(box, pick(box, item, name), arguments[1]));
                     }
                     return keys.list();
                   }));
}

Value sort_dict(const Call& call) {
  const auto arguments = call.bind({"case_sensitive", "by", "reverse"});
  const std::string_view by = arguments[1].is_given() ? arguments[1].text() : "key";
  if (by != "key" && by != "value") fail("dictsort sorts by key or by value");
  const auto key_of = [&](const Value& pair) {
    return folded(call.box, pair.items()[by == "key" ? 0 : 1], arguments[0]);
  };
  return values_of(call.box,
                   sorted_by(call.box, entry_pairs(call.box, call.self).items(), arguments[2].truth(), key_of));
}

Value group(const Call& call) {
  Sandbox& box = call.box;
  const auto arguments = call.bind({"attribute", "default", "case_sensitive"}, 1);
  const auto name_of = [&](const Value& item) { return pick(box, item, arguments[0], arguments[1]); };
  const std::vector<Entry> sorted = sorted_by(
      box, items_of(call), false, [&](const Value& item) { return folded(box, name_of(item), arguments[2]); });
  ListBuilder groups(box);
  for (size_t begin = 0, end = 1; begin < sorted.size(); begin = end++) {
    while (end < sorted.size() && equal(box, sorted[begin].key, sorted[end].key)) ++end;
    const Value members = values_of(box, std::span(sorted).subspan(begin, end - begin));
    groups.push(make_pair(box, name_of(sorted[begin].value), members).as(Flavour::kGroup));
  }
  return groups.list();
}

Value unique(const Call& call) {
  const auto [case_sensitive, attribute] = call.bind({"case_sensitive", "attribute"});
  Entries seen;
  for (const Value& item : items_of(call)) {
    const Value key = folded(call.box, pick(call.box, item, attribute), case_sensitive);
    if (find_entry(call.box, seen.span(), key) == nullptr) call.box.push(seen, {key, item});
  }
  return make_iterator(call.box, values_of(call.box, seen.span()));
}

template <Operator kBeats>
Value extreme(const Call& call) {
  const auto [case_sensitive, attribute] = call.bind({"case_sensitive", "attribute"});
  std::optional<Entry> best;
  for (const Value& item : items_of(call)) {
    const Value key = folded(call.box, pick(call.box, item, attribute), case_sensitive);
    if (!best || apply(call.box, kBeats, key, best->key).truth()) best = {key, item};
  }
  return best ? best->value : Value();
}

Value sum(const Call& call) {
  const auto [attribute, start] = call.bind({"attribute", "start"});
  Value total = start.is_given() ? start : Value::integer(0);
  for (const Value& item : items_of(call)) {
    total = apply(call.box, Operator::kAdd, total, pick(call.box, item, attribute));
  }
  return total;
}

Value join(const Call& call) {
  const auto [separator, attribute] = call.bind({"d", "attribute"});
  const Value between = to_text(call.box, separator);
  const std::span<const Value> items = items_of(call);
  TextBuilder out(call.box);
  for (const Value& item : items) {
    if (&item != items.data()) out.append(between);
    out.append(to_text(call.box, pick(call.box, item, attribute)));
  }
  return out.text();
}

Value map(const Call& call) {
  const Sandbox::Level level(call.box);
  ListBuilder results(call.box);
  if (call.positional.empty()) {
    const auto [attribute, fallback] = call.bind({"attribute", "default"}, 1);
    for (const Value& item : items_if_any(call)) results.push(pick(call.box, item, attribute, fallback));
  } else {
    const std::string_view name = call.positional[0].text();
    const Routine filter = find_filter(name);
    for (const Value& item : items_if_any(call)) {
      results.push(filter({call.box, name, item, call.positional.subspan(1), call.named}));
    }
  }
  return make_iterator(call.box, results.list());
}

template <bool kKeeps, bool kByAttribute>
Value select(const Call& call) {
  if (kByAttribute && call.positional.empty()) fail("selectattr and rejectattr need the name of an attribute");
  const Value attribute = kByAttribute ? call.positional[0] : Value::none();
  const std::span<const Value> test = call.positional.subspan(kByAttribute ? 1 : 0);
  const Routine passes = test.empty() ? nullptr : find_test(test[0].text());
  ListBuilder kept(call.box);
  for (const Value& item : items_if_any(call)) {
    call.box.spend(1);
    Value verdict = pick(call.box, item, attribute);
    if (passes != nullptr) verdict = passes({call.box, test[0].text(), verdict, test.subspan(1), call.named});
    if (verdict.truth() == kKeeps) kept.push(item);
  }
  return make_iterator(call.box, kept.list());
}

Value first(const Call& call) {
  const Value list = iterate(call.box, call.only_self());
  if (!list.truth()) return {};
  if (call.self.kind() == Kind::kIterator) call.self.object<Value>() = list.part(1, list.size());
  return list.items().front();
}

Value last(const Call& call) {
  if (call.only_self().kind() == Kind::kIterator) fail("a generator has no last item; put `| list` before");
  const std::span<const Value> items = items_of(call);
  return items.empty() ? Value() : items.back();
}

Value reverse(const Call& call) {
  const Value& self = call.only_self();
  const Value whole = self.is_text() ? self : iterate(call.box, self).as(Flavour::kPlain);
  const Value reversed = get_slice(call.box, whole, Value::none(), Value::none(), Value::integer(-1));
  return self.is_text() || self.kind() == Kind::kIterator ? reversed : make_iterator(call.box, reversed);
}

Value batch(const Call& call) {
  const auto [count, filling] = call.bind({"linecount", "fill_with"}, 1);
  if (count.whole() < 1) fail("a batch needs at least one item");
  const auto size = static_cast<size_t>(count.whole());
  const std::span<const Value> items = items_of(call);
  ListBuilder batches(call.box);
  for (size_t at = 0; at < items.size(); at += size) {
    ListBuilder row(call.box);
    for (size_t i = at; i < at + size && (i < items.size() || !filling.is_nothing()); ++i) {
      row.push(i < items.size() ? items[i] : filling);
    }
    batches.push(row.list());
  }
  return make_iterator(call.box, batches.list());
}

Value length(const Call& call) { return Value::integer(length_of(call.box, call.only_self())); }

Value items(const Call& call) {
  return make_iterator(call.box,
                       call.only_self().is_defined() ? entry_pairs(call.box, call.self) : make_list(call.box, {}));
}

// Unlike `.`, it never falls back on an item.
Value attribute(const Call& call) {
  const Value name = to_text(call.box, call.bind({"name"}, 1)[0]);
  if (!call.self.is_dict()) return get_attribute(call.box, call.self, name);
  return find_method(call.box, call.self, name).value_or(Value::undefined(name));
}

constexpr Builtin kListFilters[] = {
    {"length", length},
    {"count", length},
    {"list", [](const Call& c) { return iterate(c.box, c.only_self()).as(Flavour::kPlain); }},
    {"items", items},
    {"attr", attribute},
    {"first", first},
    {"last", last},
    {"join", join},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"sort", sort},
    {"dictsort", sort_dict},
    {"groupby", group},
    {"unique", unique},
    {"min", extreme<Operator::kLess>},
    {"max", extreme<Operator::kGreater>},
    {"sum", sum},
    {"reverse", reverse},
    {"batch", batch},
};

}  // namespace

std::span<const Builtin> list_filters() { return kListFilters; }

}  // namespace trireme::jinja
