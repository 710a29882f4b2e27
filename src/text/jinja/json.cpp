#include "text/jinja/json.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme::jinja {
namespace {

void append_escaped(char32_t code, bool ascii, std::string& to) {
  constexpr std::u32string_view kSpecial = U"\"\\\n\r\t\b\f";
  const auto number = static_cast<uint32_t>(code);
  if (number >= ' ' && number != '"' && number != '\\' && (number < 0x7f || !ascii)) return utf8::append(code, to);
  if (const size_t special = kSpecial.find(code); special != std::u32string_view::npos) {
    to += {'\\', "\"\\nrtbf"[special]};
  } else if (number <= 0xffff) {
    to += fmt::format("\\u{:04x}", number);
  } else {
    to += fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((number - 0x10000) >> 10), 0xdc00 + (number & 0x3ff));
  }
}

std::string scalar_json(const Value& value) {
  if (value.kind() == Kind::kNone) return "null";
  if (value.kind() == Kind::kBool) return value.truth() ? "true" : "false";
  if (value.kind() == Kind::kInt) return std::to_string(value.whole());
  if (value.kind() != Kind::kFloat) value.fail_as_not("a value that JSON can hold");
  if (value.flavour() == Flavour::kSpelled) return std::string(value.digits());
  if (std::isnan(value.number())) return "NaN";
  return std::isinf(value.number()) ? (value.number() < 0 ? "-Infinity" : "Infinity") : float_repr(value.number());
}

// NOLINTBEGIN(misc-no-recursion): Sandbox::Level bounds the depth.

class JsonWriter {
 public:
  JsonWriter(Sandbox& box, const JsonStyle& style) : box_(box), style_(style), out_(box) {}

  Value text() const { return out_.text(); }

  void write(const Value& value, int64_t depth) {
    const Sandbox::Level level(box_);
    if (value.is_text()) return write_string(value);
    if (value.is_dict()) return write_object(value.entries(), depth);
    if (!value.is_sequence() || value.flavour() == Flavour::kRange) return out_.append(scalar_json(value));
    out_.append("[");
    for (size_t i = 0; i < value.size(); ++i) {
      start_item(i, depth);
      write(value.items()[i], depth + 1);
    }
    if (value.truth()) start_line(depth);
    out_.append("]");
  }

 private:
  void write_string(const Value& text) {
    out_.append("\"");
    append_rewritten(out_, text,
                     [&](char32_t code, size_t, std::string& to) { append_escaped(code, style_.ascii, to); });
    out_.append("\"");
  }

  void write_object(std::span<const Entry> entries, int64_t depth) {
    std::vector<Entry> sorted;
    if (style_.sort_keys) {
      sorted.assign(entries.begin(), entries.end());
      std::stable_sort(sorted.begin(), sorted.end(),
                       [&](const Entry& a, const Entry& b) { return std::is_lt(compare(box_, a.key, b.key)); });
      entries = sorted;
    }
    out_.append("{");
    for (size_t i = 0; i < entries.size(); ++i) {
      start_item(i, depth);
      write_string(entries[i].key.is_text() ? entries[i].key : make_text(box_, scalar_json(entries[i].key)));
      out_.append(style_.key_separator);
      write(entries[i].value, depth + 1);
    }
    if (!entries.empty()) start_line(depth);
    out_.append("}");
  }

  void start_item(size_t index, int64_t depth) {
    if (index > 0) out_.append(style_.item_separator);
    start_line(depth + 1);
  }

  void start_line(int64_t depth) {
    if (!style_.indent) return;
    out_.append("\n");
    out_.repeat(*style_.indent, depth);
  }

  Sandbox& box_;
  const JsonStyle& style_;
  TextBuilder out_;
};

class JsonReader {
 public:
  // `spellings` is empty, or has every number of the text, in order.
  JsonReader(Sandbox& box, std::span<const std::string_view> spellings) : box_(box), spellings_(spellings) {}

  Value read(std::string_view text) {
    box_.check_text_size(text.size());
    thread_local simdjson::dom::parser parser;
    simdjson::dom::element root;
    if (text.empty()) fail("there is no JSON");
    if (const auto error = parser.parse(text.data(), text.size()).get(root)) fail(simdjson::error_message(error));
    return read_element(root);
  }

 private:
  Value read_object(simdjson::dom::object object) {
    constexpr size_t kFewKeys = 16;
    Entries entries;
    std::unordered_map<std::string_view, size_t> places;
    for (const simdjson::dom::key_value_pair field : object) {
      const Entry entry{make_text(box_, field.key), read_element(field.value)};
      if (object.size() <= kFewKeys) {
        set_entry(box_, entries, entry.key, entry.value);
      } else if (const auto [place, is_new] = places.emplace(field.key, entries.size); is_new) {
        box_.push(entries, entry);
      } else {
        entries.data[place->second] = entry;
      }
    }
    return make_dict(box_, entries);
  }

  Value read_element(simdjson::dom::element element) {
    using Type = simdjson::dom::element_type;
    const Sandbox::Level level(box_);
    const std::string_view digits = element.is_number() && next_ < spellings_.size() ? spellings_[next_++] : "";
    switch (element.type()) {
      case Type::NULL_VALUE: return Value::none();
      case Type::BOOL: return Value::boolean(element.get_bool().value_unsafe());
      case Type::INT64: return Value::integer(element.get_int64().value_unsafe());
      case Type::DOUBLE: {
        const double number = element.get_double().value_unsafe();
        return digits.empty() ? Value::real(number) : Value::spelled(box_, number, digits);
      }
      case Type::STRING: return make_text(box_, element.get_string().value_unsafe());
      case Type::OBJECT: return read_object(element.get_object().value_unsafe());
      case Type::ARRAY: {
        const simdjson::dom::array array = element.get_array().value_unsafe();
        ListBuilder list(box_);
        for (const simdjson::dom::element item : array) list.push(read_element(item));
        return list.list();
      }
      default: fail("an integer does not fit in 64 bits");
    }
  }

  Sandbox& box_;
  std::span<const std::string_view> spellings_;
  size_t next_ = 0;
};

// NOLINTEND(misc-no-recursion)

std::vector<std::string_view> numbers_in(std::string_view json) {
  std::vector<std::string_view> numbers;
  for (size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '"') {
      for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
    } else if (json[at] == '-' || (json[at] >= '0' && json[at] <= '9')) {
      numbers.push_back(json.substr(at, json.find_first_not_of("0123456789+-.eE", at) - at));
      at += numbers.back().size() - 1;
    }
  }
  return numbers;
}

bool is_long_integer(std::string_view digits) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return error == std::errc::result_out_of_range && end == digits.data() + digits.size();
}

}  // namespace

Value from_json(Sandbox& box, std::string_view text) { return JsonReader(box, {}).read(text); }

// The parser takes a long integer once it has a fraction.
Value from_json_keeping_digits(Sandbox& box, std::string_view text) {
  const std::vector<std::string_view> numbers = numbers_in(text);
  std::string widened;
  size_t copied = 0;
  for (const std::string_view digits : numbers) {
    if (!is_long_integer(digits)) continue;
    const size_t end = digits.data() + digits.size() - text.data();
    widened.append(text, copied, end - copied).append(".0");
    copied = end;
  }
  return JsonReader(box, numbers).read(copied == 0 ? text : std::string_view(widened.append(text, copied)));
}

Value to_json(Sandbox& box, const Value& value, const JsonStyle& style) {
  JsonWriter writer(box, style);
  writer.write(value, 0);
  return writer.text();
}

}  // namespace trireme::jinja
