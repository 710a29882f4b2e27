// tokenizer.json, and vocab.json, which is its table of tokens alone.

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/wording.h"
#include "text/forms/forms.h"

namespace trireme::tokenization {
namespace {

using simdjson::SUCCESS;
namespace dom = simdjson::dom;

// People write this file themselves.
constexpr std::string_view kTableRemedy = R"(write it as {"[PAD]": 0, "E11.9": 1, ...}, or download it again)";

struct Document {
  Document(std::string_view text, const std::string& place, std::string_view remedy) {
    const simdjson::error_code error = parser.parse(text.data(), text.size()).get(root);
    if (error == SUCCESS) return;
    // simdjson does not say where it stopped. The slower parser throws an error with the line.
    Json::parse(text, place, std::string(remedy))
        .fail(fmt::format("not valid JSON: {}", simdjson::error_message(error)));
  }

  dom::parser parser;
  dom::element root;
};

std::string shown(dom::element value) { return shorten(simdjson::minify(value)); }

// `value` as JSON, with null for the two tables. `path` is where it stands in the document.
// NOLINTNEXTLINE(misc-no-recursion): it goes two levels deep.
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

std::function<std::string(size_t)> places_in_list(const Json& list) {
  return [place = list.place()](size_t index) { return fmt::format("{}[{}]", place, index); };
}

void read_tokens(simdjson::simdjson_result<dom::element> value, const std::string& place, Definition& definition) {
  const std::string_view remedy = definition.is_converted ? kTableRemedy : kBrokenTokenizerRemedy;
  dom::object table;
  if (value.get(table) != SUCCESS || table.size() == 0) {
    throw InputError(place, "expected an object that maps tokens to ids", remedy);
  }
  definition.place_of_token = [place, table](size_t index) {
    auto entry = table.begin();
    for (; index > 0; --index) ++entry;
    return fmt::format("{}[{}]", place, json_string(shorten(entry.key())));
  };
  definition.tokens.reserve(table.size());
  for (const dom::key_value_pair entry : table) {
    int64_t id = 0;
    if (entry.value.get(id) != SUCCESS || id < 0 || id >= kIdLimit) {
      throw InputError(definition.place_of_token(definition.tokens.size()), not_an_id(shown(entry.value)), remedy);
    }
    definition.tokens.push_back({entry.key, static_cast<int32_t>(id)});
  }
}

void read_scored_tokens(simdjson::simdjson_result<dom::element> value, Definition& definition) {
  const Json vocab = definition.settings["model"]["vocab"];
  dom::array table;
  if (value.get(table) != SUCCESS || table.size() == 0) vocab.fail("expected a list of tokens with their scores");
  definition.place_of_token = places_in_list(vocab);
  for (const dom::element entry : table) {
    std::string_view text;
    double score = 0;
    if (entry.at(0).get(text) != SUCCESS || entry.at(1).get(score) != SUCCESS) {
      throw InputError(definition.place_of_token(definition.tokens.size()),
                       "expected a token and its score, found " + shown(entry), kBrokenTokenizerRemedy);
    }
    definition.tokens.push_back({text, static_cast<int32_t>(definition.tokens.size())});
    definition.scores.push_back(score);
  }
}

// Older files write a merge as "left right", newer ones as ["left", "right"].
std::optional<Definition::Merge> read_merge(dom::element entry) {
  std::string_view line;
  if (entry.get(line) == SUCCESS) return parse_merge(line);
  dom::array pair;
  Definition::Merge merge;
  if (entry.get(pair) != SUCCESS || pair.size() != 2) return std::nullopt;
  if (pair.at(0).get(merge.left) != SUCCESS || pair.at(1).get(merge.right) != SUCCESS) return std::nullopt;
  return merge;
}

void read_merges(simdjson::simdjson_result<dom::element> value, Definition& definition) {
  const Json merges = definition.settings["model"]["merges"];
  dom::array table;
  if (value.get(table) != SUCCESS) merges.fail("expected a list of merges");
  definition.place_of_merge = places_in_list(merges);
  definition.merges.reserve(table.size());
  for (const dom::element entry : table) {
    const std::optional<Definition::Merge> merge = read_merge(entry);
    if (!merge) {
      throw InputError(definition.place_of_merge(definition.merges.size()),
                       "expected two tokens, found " + shown(entry), kBrokenTokenizerRemedy);
    }
    definition.merges.push_back(*merge);
  }
}

// The oldest files leave the type out.
std::string type_of(const Json& model) {
  if (!model) model.fail("missing; expected an object");
  if (model["type"]) return supported_name(model["type"], "model", {"BPE", "Unigram", "WordLevel", "WordPiece"});
  const std::vector<std::string> keys = model.keys();
  if (std::ranges::count(keys, "merges") > 0) return "BPE";
  if (model["max_input_chars_per_word"]) return "WordPiece";
  return std::ranges::count(keys, "unk_id") > 0 ? "Unigram" : "WordLevel";
}

}  // namespace

Definition read_tokenizer_json(const TokenizerSource& source, const Configs& configs) {
  const std::string place = source.place_of("tokenizer.json");
  const auto document = std::make_shared<const Document>(*source.find("tokenizer.json"), place, kBrokenTokenizerRemedy);
  Definition definition{
      .settings = Json::parse(without_tables(document->root, ""), place, std::string(kBrokenTokenizerRemedy)),
      .family = configs.family,
      .document = document};
  definition.model_type = type_of(definition.settings["model"]);
  if (definition.model_type == "Unigram") {
    read_scored_tokens(document->root["model"]["vocab"], definition);
  } else {
    read_tokens(document->root["model"]["vocab"], definition.settings["model"]["vocab"].place(), definition);
  }
  if (definition.model_type == "BPE") read_merges(document->root["model"]["merges"], definition);

  if (definition.family == Family::kUnknown &&
      definition.settings["post_processor"]["type"].string_or("") == "RobertaProcessing") {
    definition.family = Family::kRoberta;
  }
  definition.default_roles = roles_of(definition.family);
  return definition;
}

Definition read_vocab_json(const TokenizerSource& source) {
  const std::string place = source.place_of("vocab.json");
  const auto document = std::make_shared<const Document>(*source.find("vocab.json"), place, kTableRemedy);
  Definition definition = converted_from(place);
  definition.document = document;
  read_tokens(dom::element(document->root), place, definition);
  return definition;
}

}  // namespace trireme::tokenization
