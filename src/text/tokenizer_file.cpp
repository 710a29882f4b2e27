#include "text/tokenizer_file.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/wording.h"
#include "text/utf8.h"

namespace trireme {
namespace {

using simdjson::SUCCESS;
namespace dom = simdjson::dom;

// Tables are indexed by id, so one wild id must not be able to ask for gigabytes.
constexpr int64_t kIdLimit = int64_t{1} << 24;

std::string not_an_id(std::string_view found) {
  return fmt::format("expected an id from 0 to {}, found {}", format_count(kIdLimit - 1), found);
}

std::string shown(dom::element value) { return shorten(simdjson::minify(value)); }

// `value` as JSON, with null for the two tables. `path` is where it stands in the document.
// NOLINTNEXTLINE(misc-no-recursion): the depth of a document is bounded.
std::string without_tables(dom::element value, const std::string& path) {
  if (path == "/model/vocab" || path == "/model/merges") return "null";
  dom::object object;
  if ((!path.empty() && path != "/model") || value.get(object) != SUCCESS) return simdjson::minify(value);
  std::string members;
  for (const dom::key_value_pair member : object) {
    members += fmt::format("{}{}:{}", members.empty() ? "" : ",", json_string(member.key),
                           without_tables(member.value, fmt::format("{}/{}", path, member.key)));
  }
  return "{" + members + "}";
}

// Older files write a merge as "left right", newer ones as ["left", "right"].
std::optional<TokenizerFile::Merge> read_merge(dom::element entry) {
  std::string_view line;
  if (entry.get(line) == SUCCESS) {
    if (std::ranges::count(line, ' ') != 1) return std::nullopt;
    return {{line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1)}};
  }
  dom::array pair;
  TokenizerFile::Merge merge;
  if (entry.get(pair) != SUCCESS || pair.size() != 2) return std::nullopt;
  if (pair.at(0).get(merge.left) != SUCCESS || pair.at(1).get(merge.right) != SUCCESS) return std::nullopt;
  return merge;
}

}  // namespace

struct TokenizerFile::Document {
  Document(std::string_view contents, const fs::path& path) {
    const std::string_view text = without_byte_order_mark(contents, path);
    const simdjson::error_code error = parser.parse(text.data(), text.size()).get(root);
    if (error == SUCCESS) return;
    // simdjson does not say where it stopped. The slower parser throws an error with the line.
    Json::parse(text, path.string(), std::string(kBrokenTokenizerRemedy))
        .fail(fmt::format("not valid JSON: {}", simdjson::error_message(error)));
  }

  dom::parser parser;
  dom::element root;
};

TokenizerFile::TokenizerFile(std::string_view contents, const fs::path& path)
    : document_(std::make_unique<const Document>(contents, path)),
      settings_(Json::parse(without_tables(document_->root, ""), path.string(), std::string(kBrokenTokenizerRemedy))) {}

TokenizerFile::~TokenizerFile() = default;

std::vector<TokenizerFile::Token> TokenizerFile::vocabulary() const {
  dom::object table;
  if (document_->root["model"]["vocab"].get(table) != SUCCESS || table.size() == 0) {
    settings_["model"]["vocab"].fail("expected an object that maps tokens to ids");
  }
  std::vector<Token> tokens;
  tokens.reserve(table.size());
  for (const dom::key_value_pair entry : table) {
    int64_t id = 0;
    if (entry.value.get(id) != SUCCESS || id < 0 || id >= kIdLimit) {
      fail_at_token(entry.key, not_an_id(shown(entry.value)));
    }
    tokens.push_back({entry.key, static_cast<int32_t>(id)});
  }
  return tokens;
}

std::vector<TokenizerFile::Merge> TokenizerFile::merges() const {
  dom::array table;
  if (document_->root["model"]["merges"].get(table) != SUCCESS) {
    settings_["model"]["merges"].fail("expected a list of merges");
  }
  std::vector<Merge> merges;
  merges.reserve(table.size());
  for (const dom::element entry : table) {
    const std::optional<Merge> merge = read_merge(entry);
    if (!merge) fail_at_merge(merges.size(), "expected two tokens, found " + shown(entry));
    merges.push_back(*merge);
  }
  return merges;
}

void TokenizerFile::fail_at_token(std::string_view text, std::string_view problem) const {
  throw InputError(fmt::format("{}[{}]", settings_["model"]["vocab"].place(), json_string(shorten(text))), problem,
                   kBrokenTokenizerRemedy);
}

void TokenizerFile::fail_at_merge(size_t index, std::string_view problem) const {
  throw InputError(fmt::format("{}[{}]", settings_["model"]["merges"].place(), index), problem, kBrokenTokenizerRemedy);
}

const std::string& supported_name(const Json& name, std::string_view kind,
                                  std::initializer_list<std::string_view> supported) {
  if (std::ranges::find(supported, std::string_view(name.string())) != supported.end()) return name.string();
  const std::vector<std::string> names(supported.begin(), supported.end());
  refuse_setting(name, fmt::format("the {} {} is not supported, only {}", kind, name.shown(), list_of(names)));
}

void refuse_setting(const Json& setting, std::string_view problem) {
  setting.fail(problem, "choose another tokenizer, or tokenise the data elsewhere and give rows of input_ids");
}

// NOLINTNEXTLINE(misc-no-recursion): the depth of a document is bounded.
std::vector<Json> steps_of(const Json& component, std::string_view list_key) {
  if (!component) return {};
  if (component["type"].string() != "Sequence") return {component};
  std::vector<Json> steps;
  for (const Json& member : component[list_key].items()) {
    for (const Json& step : steps_of(member, list_key)) steps.push_back(step);
  }
  return steps;
}

int32_t read_token_id(const Json& id) {
  if (id.integer() < 0 || id.integer() >= kIdLimit) id.fail(not_an_id(id.shown()));
  return static_cast<int32_t>(id.integer());
}

const std::string& read_character(const Json& character) {
  const std::string& text = character.string();
  if (text.empty() || utf8::character_at(text, 0).size != text.size()) {
    character.fail("expected one character, found " + character.shown());
  }
  return text;
}

}  // namespace trireme
