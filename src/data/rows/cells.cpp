#include "data/rows/cells.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/strings.h"
#include "base/wording.h"
#include "data/files/text_input.h"
#include "data/rows/column_names.h"
#include "data/rows/json_numbers.h"
#include "data/rows/row.h"

namespace trireme {
namespace {

namespace dom = simdjson::dom;
using simdjson::SUCCESS;

constexpr const char* kCorrectIt = "correct the row or remove it";

BadRow explain(simdjson::error_code error, std::string_view json) {
  if (error == simdjson::UTF8_ERROR) return not_utf8();
  if (error == simdjson::STRING_ERROR)
    return {"a string has a bad escape or half a surrogate pair: " + shorten(json), kCorrectIt};
  if (error == simdjson::DEPTH_ERROR)
    return {fmt::format("the row is nested more than {} levels deep", simdjson::DEFAULT_MAX_DEPTH), kCorrectIt};
  if (const std::string_view row = without_blanks(json);
      row.ends_with(',') || (row.ends_with('}') && without_blanks(row.substr(0, row.size() - 1)).ends_with(',')))
    return {"not valid JSON, for a comma at its end: " + shorten(json), "remove that comma"};
  if (json.starts_with("{'")) return {"not JSON, but a Python dict: " + shorten(json), "write it with json.dumps"};
  return {(error == SUCCESS ? "not a JSON object: " : "not valid JSON: ") + shorten(json),
          "write JSON Lines, with one whole object per line; or one array of objects"};
}

[[noreturn]] void fail_type(std::string_view column, const dom::element& value, std::string_view expected) {
  throw BadRow{fmt::format("column '{}' holds {}, not {}", column, shorten(simdjson::minify(value)), expected),
               kCorrectIt};
}

// Pandas writes 5.0 for 5 in a column that has a gap, and masks may be booleans.
int64_t integer_of(std::string_view column, const dom::element& value) {
  int64_t whole = 0;
  double number = 0;
  bool flag = false;
  if (value.get(whole) == SUCCESS) return whole;
  if (value.get(number) == SUCCESS && number == std::floor(number) && std::abs(number) < 1e15)
    return static_cast<int64_t>(number);
  if (value.get(flag) == SUCCESS) return flag ? 1 : 0;
  fail_type(column, value, "a whole number");
}

std::vector<int64_t> integers_of(std::string_view column, const dom::element& value) {
  std::vector<int64_t> numbers;
  dom::array list;
  std::string_view text;
  if (value.get(list) == SUCCESS) {
    for (const dom::element item : list) numbers.push_back(integer_of(column, item));
  } else if (value.get(text) == SUCCESS) {
    text = without_blanks(text);
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    for (const std::string_view word : split(text, ", \t\n")) {
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
      const std::string_view rest = word.substr(end - word.data());
      if (error != std::errc() || !(rest.empty() || rest == ".0")) fail_type(column, value, "a list of whole numbers");
    }
  } else {
    numbers.push_back(integer_of(column, value));
  }
  return numbers;
}

std::string text_of(std::string_view column, const dom::element& value) {
  std::string_view text;
  if (value.get(text) == SUCCESS) return std::string(text);
  if (!value.is_bool()) fail_type(column, value, "text");
  return simdjson::minify(value);
}

bool is_filled(const dom::element& value) {
  std::string_view text;
  dom::array list;
  if (value.get(text) == SUCCESS) return !text.empty();
  return !value.is_null() && (value.get(list) != SUCCESS || list.size() > 0);
}

bool is_conversation(const dom::element& value) {
  return value.is_array() && (value.at(0)["role"].is_string() || value.at(0)["from"].is_string());
}

}  // namespace

struct Cells::Parsed {
  struct Cell {
    std::string_view name;
    std::string key;
    dom::element value;
    std::optional<size_t> member;  // its place in the row's object, if the row is one
    mutable bool is_read = false;
  };

  const Cell* find(std::string_view column) const {
    const std::string key = column_key(column);
    const Cell* exact = nullptr;
    const Cell* alike = nullptr;
    int matches = 0;
    for (const Cell& cell : cells) {
      if (cell.key != key) continue;
      if (cell.name == column && exact != nullptr)
        throw BadRow{fmt::format("column '{}' is given twice", column), "keep one of them"};
      (cell.name == column ? exact : alike) = &cell;
      ++matches;
    }
    if (exact != nullptr) return exact;
    if (matches > 1)
      throw BadRow{fmt::format("column '{}' is given twice, as '{}' too", column, shorten(alike->name)),
                   "keep one of them"};
    return alike;
  }

  const Cell& require(std::string_view column) const {
    if (const Cell* cell = find(column)) return *cell;
    throw BadRow{fmt::format("there is no column '{}'; the row has {}", column, names()),
                 "correct the row, or data.columns"};
  }

  const Cell& read(std::string_view column) const {
    const Cell& cell = require(column);
    cell.is_read = true;
    return cell;
  }

  std::string names() const {
    std::vector<std::string> quoted;
    quoted.reserve(cells.size());
    for (const Cell& cell : cells) quoted.push_back(fmt::format("'{}'", shorten(cell.name)));
    return quoted.empty() ? "no columns" : list_of(quoted);
  }

  // The cell with its numbers as they were written, which the first parse forgot.
  dom::element spelled(const Cell& cell) {
    dom::element value = cell.value;
    if (value.is_string()) return value;
    if (!second && second_parser.parse(with_numbers_as_text(json)).get(second.emplace()) != SUCCESS)
      throw explain(simdjson::NUMBER_ERROR, json);
    return (*second)[cell.name].get(value) == SUCCESS ? value : cell.value;
  }

  dom::parser parser;
  dom::parser second_parser;
  dom::parser inner_parser;
  std::string_view json;
  std::optional<dom::element> second;
  std::vector<Cell> cells;
};

Cells::Cells() : parsed_(std::make_unique<Parsed>()) {}
Cells::~Cells() = default;

void Cells::parse(std::string_view json) {
  Parsed& p = *parsed_;
  p.json = json;
  p.second.reset();
  p.cells.clear();
  dom::element row;
  simdjson::error_code error = p.parser.parse(json.data(), json.size()).get(row);
  if (error != SUCCESS) error = p.parser.parse(with_standard_numbers(json)).get(row);
  if (error == SUCCESS && row.is_string()) return p.cells.push_back({"text", "text", row});
  if (error == SUCCESS && is_conversation(row)) return p.cells.push_back({"messages", "messages", row});
  dom::object object;
  if (error != SUCCESS || row.get(object) != SUCCESS) throw explain(error, json);
  for (const auto field : object) p.cells.push_back({field.key, column_key(field.key), field.value, p.cells.size()});
}

void Cells::remove(std::span<const std::string> columns) {
  for (const std::string& column : columns)
    std::erase_if(parsed_->cells, [key = column_key(column)](const Parsed::Cell& cell) { return cell.key == key; });
}

std::vector<std::string> Cells::unread() const {
  std::vector<std::string> names;
  for (const Parsed::Cell& cell : parsed_->cells) {
    if (!cell.is_read && is_filled(cell.value)) names.push_back(shorten(cell.name));
  }
  return names;
}

bool Cells::has(std::string_view column) const { return parsed_->find(column) != nullptr; }

bool Cells::filled(std::string_view column) const {
  const Parsed::Cell* cell = parsed_->find(column);
  return cell != nullptr && is_filled(cell->value);
}

bool Cells::is_list(std::string_view column) const { return has(column) && parsed_->require(column).value.is_array(); }
bool Cells::is_list_of_lists(std::string_view column) const {
  return is_list(column) && parsed_->require(column).value.at(0).is_array();
}
size_t Cells::list_size(std::string_view column) const {
  return is_list(column) ? parsed_->require(column).value.get_array().value_unsafe().size() : 0;
}
std::string Cells::peek(std::string_view column) const {
  const dom::element value = parsed_->require(column).value;
  return value.is_string() ? text_of(column, value) : simdjson::minify(value);
}
std::string Cells::names() const { return parsed_->names(); }

std::string Cells::text(std::string_view column) {
  const Parsed::Cell& cell = parsed_->read(column);
  return text_of(column, cell.value.is_number() ? parsed_->spelled(cell) : cell.value);
}

std::vector<std::string> Cells::texts(std::string_view column) {
  dom::element value = parsed_->spelled(parsed_->read(column));
  std::string_view text;
  if (value.get(text) == SUCCESS) {
    // Pandas saves a list as Python prints it. "[CLS] a b [SEP]" is no list, but words.
    std::string list(without_blanks(text));
    const bool has_quotes = list.starts_with("[\"") || list.starts_with("['");
    if (list.find('"') == std::string::npos) std::ranges::replace(list, '\'', '"');
    dom::element inner;
    if (list.starts_with('[') && parsed_->inner_parser.parse(with_numbers_as_text(list)).get(inner) == SUCCESS) {
      value = inner;
    } else if (!has_quotes) {
      const std::vector<std::string_view> words = split(text, kBlanks);
      return {words.begin(), words.end()};
    }
  }
  dom::array list;
  if (value.get(list) != SUCCESS) fail_type(column, value, "a list");
  std::vector<std::string> texts;
  for (const dom::element item : list) texts.push_back(text_of(column, item));
  return texts;
}

std::vector<int64_t> Cells::integers(std::string_view column) const {
  return integers_of(column, parsed_->read(column).value);
}

std::vector<std::vector<int64_t>> Cells::lists_of_integers(std::string_view column) const {
  const dom::element value = parsed_->read(column).value;
  dom::array lists;
  if (value.get(lists) != SUCCESS) fail_type(column, value, "a list of lists");
  std::vector<std::vector<int64_t>> numbers;
  for (const dom::element list : lists) numbers.push_back(integers_of(column, list));
  return numbers;
}

std::string Cells::json(std::string_view column) const {
  return filled(column) ? simdjson::minify(parsed_->read(column).value) : "";
}

std::string Cells::json_as_written(std::string_view column) const {
  if (!filled(column)) return "";
  const std::optional<size_t> member = parsed_->read(column).member;
  const std::string written = with_finite_numbers(member ? members_of(parsed_->json).at(*member).value : parsed_->json);
  std::string minified(written.size() + simdjson::SIMDJSON_PADDING, '\0');
  size_t size = 0;
  const simdjson::error_code error = simdjson::minify(written.data(), written.size(), minified.data(), size);
  if (error != SUCCESS) throw explain(error, written);
  minified.resize(size);
  return minified;
}

}  // namespace trireme
