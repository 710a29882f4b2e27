#include "data/json_rows.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>

#include "base/wording.h"
#include "data/sample.h"

namespace trireme {
namespace {

namespace dom = simdjson::dom;

// In the order in which they are tried.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kUsualPairs = {{{"prompt", "response"},
                                                                                       {"prompt", "completion"},
                                                                                       {"question", "answer"},
                                                                                       {"instruction", "response"},
                                                                                       {"instruction", "output"},
                                                                                       {"input", "output"}}};

// Next to a detected pair, these would be part of the prompt, and leaving them out would change the task.
constexpr std::array<std::string_view, 5> kMorePrompt = {"instruction", "input", "context", "system", "history"};

// What other tools write in place of labels: 1 for a target, and 0 for any other token.
constexpr std::array<std::string_view, 3> kTargetMasks = {"completion_mask", "assistant_masks", "loss_mask"};

constexpr const char* kNameTheColumns = "set data.columns to {prompt: NAME, response: NAME} or to {text: NAME}";

bool has(const dom::object& row, std::string_view column) { return row[column].error() == simdjson::SUCCESS; }

bool is_empty(const dom::object& row, std::string_view column) {
  dom::element value;
  if (row[column].get(value) != simdjson::SUCCESS) return true;
  const std::string json = simdjson::minify(value);
  return json == "null" || json == R"("")" || json == "[]";
}

std::string column_names(const dom::object& row) {
  std::vector<std::string> names;
  for (const auto field : row) names.push_back(fmt::format("'{}'", shorten(field.key)));
  return names.empty() ? "no columns" : list_of(names);
}

[[noreturn]] void fail_type(std::string_view column, const dom::element& value, std::string_view expected) {
  throw BadRow{fmt::format("column '{}' holds {}, not {}", column, shorten(simdjson::minify(value)), expected),
               "correct the row or remove it"};
}

dom::element cell(const dom::object& row, std::string_view column) {
  dom::element value;
  int count = 0;
  for (const auto field : row) {
    if (field.key != column) continue;
    value = field.value;
    ++count;
  }
  if (count > 1) throw BadRow{fmt::format("column '{}' is given twice", column), "keep one of them"};
  if (count == 0) {
    throw BadRow{fmt::format("there is no column '{}'; the row has {}", column, column_names(row)),
                 "correct the row, or data.columns"};
  }
  return value;
}

std::string text_in(const dom::object& row, std::string_view column) {
  const dom::element value = cell(row, column);
  std::string_view text;
  if (value.get(text) != simdjson::SUCCESS) fail_type(column, value, "text in quotes");
  return std::string(text);
}

std::vector<int64_t> integers_in(const dom::object& row, std::string_view column) {
  const dom::element value = cell(row, column);
  dom::array list;
  if (value.get(list) != simdjson::SUCCESS) fail_type(column, value, "a list of whole numbers");
  std::vector<int64_t> numbers;
  for (const dom::element item : list) {
    if (item.get(numbers.emplace_back()) != simdjson::SUCCESS) fail_type(column, item, "a whole number");
  }
  return numbers;
}

// Padding that the row marks as such is left out, since packed samples have none.
void drop_masked(Row& row, const std::vector<int64_t>& mask) {
  const auto first = std::ranges::find(mask, 1);
  const auto last = std::find_if(first, mask.end(), [](int64_t kept) { return kept != 1; });
  if (mask.size() != row.ids.size() || std::ranges::count(mask, 0) != std::ssize(mask) - (last - first)) {
    throw BadRow{"attention_mask is not one run of 1s between 0s, as long as input_ids",
                 "remove the padding and the mask"};
  }
  const auto keep = [&](std::vector<int64_t>& values) {
    values = {values.begin() + (first - mask.begin()), values.begin() + (last - mask.begin())};
  };
  keep(row.ids);
  if (row.labels) keep(*row.labels);
}

void keep_targets(Row& row, std::string_view column, const std::vector<int64_t>& mask) {
  if (mask.size() != row.ids.size()) {
    throw BadRow{fmt::format("there are {} input_ids but {} entries in {}", row.ids.size(), mask.size(), column),
                 "give one per token"};
  }
  if (!row.labels) row.labels = row.ids;
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i] == 0) (*row.labels)[i] = kNoTarget;
  }
}

Row read_ids(const dom::object& object) {
  Row row{.kind = Row::Kind::kIds, .ids = integers_in(object, "input_ids")};
  if (has(object, "labels")) row.labels = integers_in(object, "labels");
  if (row.labels && row.labels->size() != row.ids.size()) {
    throw BadRow{fmt::format("there are {} input_ids but {} labels", row.ids.size(), row.labels->size()),
                 "give one label per token, unshifted, and -100 where a token is not a target"};
  }
  for (const std::string_view column : kTargetMasks) {
    if (has(object, column)) keep_targets(row, column, integers_in(object, column));
  }
  if (has(object, "attention_mask")) drop_masked(row, integers_in(object, "attention_mask"));
  return row;
}

Row read_pair(const dom::object& object, std::string_view prompt, std::string_view response) {
  return {.kind = Row::Kind::kPromptAndResponse, .prompt = text_in(object, prompt), .text = text_in(object, response)};
}

BadRow explain(simdjson::error_code error, std::string_view line) {
  constexpr const char* kCorrectIt = "correct the row or remove it";
  if (error == simdjson::UTF8_ERROR) return {"the line is not valid UTF-8", "save the file as UTF-8"};
  if (error == simdjson::STRING_ERROR)
    return {"a string has a bad escape or half a surrogate pair: " + shorten(line), kCorrectIt};
  if (line.find("}\r{") != std::string_view::npos)
    return {"the lines end in CR alone", "save the file with LF or CRLF"};
  if (error == simdjson::NUMBER_ERROR || line.find("NaN") != std::string_view::npos) {
    return {"not valid JSON, perhaps for a NaN or a number beyond 64 bits: " + shorten(line),
            "put it in quotes, or write null"};
  }
  return {(error == simdjson::SUCCESS ? "not a JSON object: " : "not valid JSON: ") + shorten(line),
          "write JSON Lines: one whole object per line (`jq -c '.[]'` converts an array)"};
}

Row detect_and_read(const dom::object& object) {
  if (has(object, "input_ids")) return read_ids(object);
  for (const auto& [prompt, response] : kUsualPairs) {
    if (!has(object, prompt) || !has(object, response)) continue;
    for (const std::string_view other : kMorePrompt) {
      if (other == prompt || is_empty(object, other)) continue;
      throw BadRow{
          fmt::format("beside '{}' and '{}' there is text in '{}', which would be left out", prompt, response, other),
          fmt::format("join it to the prompt, or {}", kNameTheColumns)};
    }
    return read_pair(object, prompt, response);
  }
  if (has(object, "text")) return {.kind = Row::Kind::kText, .text = text_in(object, "text")};
  if (has(object, "messages") || has(object, "conversations")) {
    throw BadRow{"chat rows are not supported yet", "render each chat as a 'prompt' and a 'response'"};
  }
  throw BadRow{fmt::format("cannot tell what to train on: the row has {}", column_names(object)), kNameTheColumns};
}

}  // namespace

struct JsonRowParser::Parser : dom::parser {};

JsonRowParser::JsonRowParser(Columns columns) : columns_(std::move(columns)), parser_(std::make_unique<Parser>()) {}
JsonRowParser::~JsonRowParser() = default;

Row JsonRowParser::parse(std::string_view line) {
  dom::element document;
  dom::object object;
  const simdjson::error_code error = parser_->parse(line.data(), line.size()).get(document);
  if (error != simdjson::SUCCESS || document.get(object) != simdjson::SUCCESS) throw explain(error, line);

  if (!columns_.text.empty()) return {.kind = Row::Kind::kText, .text = text_in(object, columns_.text)};
  if (!columns_.prompt.empty()) return read_pair(object, columns_.prompt, columns_.response);
  return detect_and_read(object);
}

}  // namespace trireme
