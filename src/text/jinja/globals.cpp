#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <string>

#include "base/wording.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace trireme::jinja {
namespace {

Value range(const Call& call) {
  constexpr size_t kLongest = 100'000;  // as in Jinja's sandbox
  const auto [first, second, third] = call.bind({"start", "stop", "step"}, 1);
  const int64_t stop = second.is_given() ? second.whole() : first.whole();
  const int64_t step = third.whole_or(1);
  if (step == 0) fail("a range's step cannot be zero");
  ListBuilder numbers(call.box);
  for (int64_t i = second.is_given() ? first.whole() : 0; step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == kLongest) fail(fmt::format("a range may have at most {} numbers", format_count(kLongest)));
    numbers.push(Value::integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return numbers.list(Flavour::kRange);
}

template <Kind kKind>
Value collect_entries(const Call& call) {
  if (call.positional.size() > 1) fail(fmt::format("'{}' takes at most one argument with no name", call.name));
  Entries entries;
  for (const Value& source : call.positional) {
    for (const Value& item : (source.is_dict() ? entry_pairs(call.box, source) : iterate(call.box, source)).items()) {
      const std::span<const Value> pair = iterate(call.box, item).items();
      if (pair.size() != 2) fail(fmt::format("'{}' needs pairs", call.name));
      set_entry(call.box, entries, pair[0], pair[1]);
    }
  }
  for (const Entry& argument : call.named) set_entry(call.box, entries, argument.key, argument.value);
  return {kKind, call.box.make(entries)};
}

Value raise_exception(const Call& call) {
  constexpr size_t kLongest = 400;
  const Value message = to_text(call.box, call.bind({"message"}, 1)[0]);
  throw Fault{"the template refuses the conversation: " + printable(shorten(message.text(), kLongest)),
              "change the conversation as it says, or use another template"};
}

// `self` is the day, counted from 1970.
Value strftime_now(const Call& call) {
  constexpr std::time_t kSecondsInDay = 86'400;
  const std::time_t midnight = call.self.whole() * kSecondsInDay;
  std::tm time{};
  ::gmtime_r(&midnight, &time);

  TextBuilder out(call.box);
  for (std::string_view rest = call.bind({"format"}, 1)[0].text(); !rest.empty();) {
    const size_t plain = std::min(rest.find('%'), rest.size());
    out.append(rest.substr(0, plain));
    rest.remove_prefix(plain);
    if (rest.empty()) break;
    const size_t letter = rest.find_first_of("-_0^#") == 1 ? 2 : 1;
    if (rest.find_first_of("aAbBcCdDeFfgGhHIjklmMnpPrRStTuUVwWxXyYzZ%", letter) != letter) {
      fail_as_unsupported(fmt::format("the date format '{}'", shorten(rest, 8)));
    }
    std::array<char, 64> field{};
    const std::string directive(rest.substr(0, letter + 1));
    call.box.spend(field.size());
    // Python's time has microseconds, and no zone.
    if (directive.back() == 'f') {
      out.append("000000");
    } else if (directive.back() != 'z' && directive.back() != 'Z') {
      out.append(std::string_view(field.data(), std::strftime(field.data(), field.size(), directive.c_str(), &time)));
    }
    rest.remove_prefix(directive.size());
  }
  return out.text();
}

// `self` is an iterator that holds the empty text of the first call, then the separator, which stays.
Value join_next(const Call& call) {
  auto& rest = call.only_self().object<Value>();
  const Value next = rest.items().front();
  rest = rest.part(rest.size() - 1, rest.size());
  return next;
}

Value joiner(const Call& call) {
  const auto [separator] = call.bind({"sep"});
  const Value texts =
      make_pair(call.box, make_text(call.box, ""), separator.is_given() ? separator : make_text(call.box, ", "));
  return make_function(call.box, {"joiner", join_next}, make_iterator(call.box, texts));
}

constexpr Builtin kGlobals[] = {
    {"namespace", collect_entries<Kind::kNamespace>},
    {"dict", collect_entries<Kind::kDict>},
    {"range", range},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
    {"joiner", joiner},
    {"cycler"},
    {"lipsum"},
};

}  // namespace

std::optional<Value> find_global(Sandbox& box, std::string_view name, std::chrono::year_month_day today) {
  const Builtin* const global = find_builtin(kGlobals, name);
  if (global == nullptr) return std::nullopt;
  return make_function(box, *global, Value::integer(std::chrono::sys_days(today).time_since_epoch().count()));
}

}  // namespace trireme::jinja
