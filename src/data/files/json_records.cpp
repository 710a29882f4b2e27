#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/wording.h"
#include "data/files/records.h"
#include "data/rows/json_numbers.h"

namespace trireme {
namespace {

constexpr const char* kCutShort = "it was cut short, or a bracket or quote is missing";

Record take(TextInput& input, size_t size) {
  Record record{.text = std::string(input.rest().substr(0, size)), .number = input.line()};
  input.consume(size);
  return record;
}

class JsonLines : public RecordSource {
 public:
  explicit JsonLines(TextInput input) : input_(std::move(input)) {}

  std::optional<Record> next() override {
    if (!input_.skip(kBlanks)) return std::nullopt;
    return take(input_, input_.line_end());
  }

 private:
  TextInput input_;
};

// Finds where each value ends by its brackets and quotes, so that an array of any size is never in memory at once.
class JsonValues : public RecordSource {
 public:
  JsonValues(TextInput input, bool arrays_are_rows) : input_(std::move(input)), arrays_are_rows_(arrays_are_rows) {}

  std::optional<Record> next() override {
    while (input_.skip(" \t\n,")) {
      if (arrays_are_rows_ || input_.rest().front() != (in_array_ ? ']' : '[')) return take(input_, value_size());
      in_array_ = !in_array_;
      input_.consume(1);
    }
    if (in_array_) input_.fail(0, "the file ends before the ] of its array", kCutShort);
    return std::nullopt;
  }

 private:
  size_t value_size() {
    if (std::string_view("{[\"").find(input_.rest().front()) == std::string_view::npos) {
      const size_t end = input_.line_end();
      input_.fail(0, "not a JSON object: " + shorten(input_.rest().substr(0, end)),
                  "write each row as an object, such as {\"text\": \"...\"}");
    }
    int64_t depth = 0;
    bool quoted = false;
    size_t at = 0;
    do {
      for (const std::string_view text = input_.rest(); at < text.size(); ++at) {
        const char c = text[at];
        if (quoted && c == '\n')
          input_.fail(at, "a string is not closed on its line", "write a line break in it as \\n, and a quote as \\\"");
        if (quoted && c == '\\') ++at;
        if (c == '"') quoted = !quoted;
        if (quoted) continue;
        if (c == '{' || c == '[') ++depth;
        if (c == '}' || c == ']') --depth;
        if (depth == 0) return at + 1;
      }
    } while (input_.more());
    input_.fail(0, "the file ends within the row that starts here", kCutShort);
  }

  TextInput input_;
  bool arrays_are_rows_;
  bool in_array_ = false;
};

// Only JSON Lines can go on after a broken row, so a file is taken for that unless its first line says otherwise.
bool spans_lines(TextInput& input) {
  if (!input.skip(kBlanks)) return false;
  if (input.rest().front() == '[') return true;
  const size_t end = input.line_end();
  const char last = without_blanks(input.rest().substr(0, end)).back();
  return input.rest().front() == '{' && (last == '{' || last == '[' || last == ',');
}

bool starts_with_a_conversation(TextInput& input, const HeaderTest& is_sample) {
  constexpr size_t kEnoughToTell = 1 << 20;
  if (!is_sample || !input.skip(kBlanks) || input.rest().front() != '[') return false;
  while (input.rest().size() < kEnoughToTell && input.more()) continue;
  const std::string_view items = without_blanks(input.rest().substr(1));
  if (!items.starts_with('{')) return false;
  std::vector<std::string> keys;
  for (const JsonMember& member : members_of(items)) keys.emplace_back(member.key);
  const auto has = [&](std::string_view key) { return std::ranges::count(keys, key) > 0; };
  return (has("role") || (has("from") && has("value"))) && !is_sample(keys);
}

bool first_line_ends_an_array(TextInput& input) {
  const size_t end = input.line_end();
  return without_blanks(input.rest().substr(0, end)).ends_with(']');
}

}  // namespace

std::unique_ptr<RecordSource> json_records(TextInput input, const HeaderTest& is_sample) {
  const bool arrays_are_rows = starts_with_a_conversation(input, is_sample);
  if (arrays_are_rows ? !first_line_ends_an_array(input) : spans_lines(input))
    return std::make_unique<JsonValues>(std::move(input), arrays_are_rows);
  return std::make_unique<JsonLines>(std::move(input));
}

}  // namespace trireme
