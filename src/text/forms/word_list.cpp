// A list of tokens and nothing else: BERT's word pieces, or a user's own codes.

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "text/forms/components.h"
#include "text/forms/forms.h"
#include "text/steps/unicode.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

bool is_in_brackets(std::string_view token) {
  return (token.starts_with('[') && token.ends_with(']')) || (token.starts_with('<') && token.ends_with('>'));
}

// What the ordinary tokens show of the way in which text was cut to make them.
struct Evidence {
  explicit Evidence(const Definition& definition) {
    for (const Definition::Token& token : definition.tokens) {
      if (is_in_brackets(token.text)) continue;
      const auto is_capital = [](char byte) { return byte >= 'A' && byte <= 'Z'; };
      const auto is_punctuation = [](char byte) { return utf8::is_ascii(byte) && unicode::is_punctuation(byte); };
      const bool is_piece = token.text.size() > 2 && token.text.starts_with("##");
      has_pieces = has_pieces || is_piece;
      has_capitals = has_capitals || std::ranges::any_of(token.text, is_capital);
      if (token.text.size() > 1 && std::ranges::any_of(token.text, is_punctuation)) code = token.text;
    }
  }

  bool has_pieces = false;
  bool has_capitals = false;
  std::string_view code;  // a token that BERT would cut up
};

// Each of BERT's roles gets the token that a config names, else one in a usual spelling, else BERT's own.
void choose_roles(const Configs& configs, Definition& definition) {
  std::vector<Role> roles;
  if (configs.stated != Family::kBert) {
    roles = conventional_roles([&](std::string_view text) { return has_token(definition, text); });
  }
  for (const Role& role : roles_of(Family::kBert)) {
    if (std::ranges::count(roles, role.name, &Role::name) == 0) roles.push_back(role);
  }
  for (Role& role : roles) {
    if (const Json entry = configs.entry(role.name)) role.text = content_of(entry).string();
  }
  definition.default_roles = roles;
  definition.prefix_role = "cls_token";
  definition.suffix_role = "sep_token";
}

// The unknown token must be the model's own. So must the others if the ids have gaps, where an added token would get
// one that is taken.
void append_missing_tokens(Definition& definition) {
  const size_t listed = definition.tokens.size();
  int32_t next_id = std::ranges::max(definition.tokens, {}, &Definition::Token::id).id + 1;
  const bool has_gaps = std::cmp_greater(next_id, listed);
  for (const Role& role : definition.default_roles) {
    if ((role.name != "unk_token" && !has_gaps) || has_token(definition, role.text)) continue;
    definition.tokens.push_back({definition.strings.emplace_back(role.text), next_id++});
  }
  definition.place_of_token = [place_of = definition.place_of_token, listed](size_t index) {
    return place_of(std::min(index, listed - 1));
  };
}

// A column of codes saved with their counts, descriptions or quotes would give tokens that no text matches.
void refuse_a_table(std::span<const std::string_view> lines, const std::string& place) {
  const auto is_a_row = [](std::string_view line) {
    const size_t space = line.rfind(' ');
    const bool ends_with_number =
        space != std::string_view::npos && line.find_first_not_of("0123456789", space + 1) == std::string_view::npos;
    const bool is_quoted = line.size() > 2 && line.starts_with('"') && line.ends_with('"');
    return ends_with_number || is_quoted || line.find_first_of("\t,;") != std::string_view::npos;
  };
  if (lines.size() > 2 && std::ranges::all_of(lines.subspan(1), is_a_row)) {
    throw InputError(place + ":2", "this is a table, with lines such as " + json_string(shorten(lines[1])),
                     "keep only the column of tokens, one on each line, with no header or quotes");
  }
}

}  // namespace

Definition as_word_list(Definition definition, const Configs& configs) {
  const std::string place = definition.settings.place();
  if (has_token(definition, "Ġ") && has_token(definition, "Ċ")) {
    throw InputError(place, "this is a byte-level vocabulary, and there is no merges.txt beside it",
                     "put the model's vocab.json and merges.txt in one folder, and name that");
  }
  if (configs.stated != Family::kUnknown && configs.stated != Family::kGeneric && configs.stated != Family::kBert) {
    const Json name = configs.config["tokenizer_class"];
    refuse_setting(name, name.shown() + " is not supported with a bare list of tokens, only BertTokenizer");
  }
  const Evidence evidence(definition);
  const bool is_bert = configs.stated == Family::kBert || configs.config["do_lower_case"] || evidence.has_pieces ||
                       (!evidence.has_capitals && evidence.code.empty());
  const bool keeps_words_whole = !is_bert || !configs.config["do_basic_tokenize"].boolean_or(true);

  nlohmann::json components = bert_components(configs, configs.stated == Family::kBert || !evidence.has_capitals);
  if (keeps_words_whole) {
    components["normalizer"] = nullptr;
    components["pre_tokenizer"]["type"] = "WhitespaceSplit";
  } else if (!evidence.has_pieces && !evidence.code.empty()) {
    log::warning(
        "{}: BERT's rules cut up tokens such as {}; to keep codes whole, set do_basic_tokenize to false in "
        "tokenizer_config.json",
        place, json_string(shorten(evidence.code)));
  }
  if (!is_bert) {
    log::info("{}: read as whole codes with white space between them", place);
    components["model"] = {{"type", "WordLevel"}};
    components["decoder"] = nullptr;
  }
  definition.family = Family::kBert;
  choose_roles(configs, definition);
  append_missing_tokens(definition);
  components["model"]["unk_token"] = std::ranges::find(definition.default_roles, "unk_token", &Role::name)->text;
  set_components(components, definition);
  return definition;
}

Definition read_vocab_txt(const TokenizerSource& source, const Configs& configs) {
  const std::string place = source.place_of("vocab.txt");
  std::vector<std::string_view> lines = lines_of(*source.find("vocab.txt"), place);
  if (lines.empty() || std::ssize(lines) >= kIdLimit) {
    throw InputError(place, "has " + count_of(std::ssize(lines), "line"),
                     fmt::format("write one token on each line, and fewer than {} in all", format_count(kIdLimit)));
  }
  std::ranges::transform(lines, lines.begin(), trimmed);
  refuse_a_table(lines, place);

  Definition definition = converted_from(place);
  definition.place_of_token = [place](size_t index) { return fmt::format("{}:{}", place, index + 1); };
  std::unordered_map<std::string_view, size_t> seen(lines.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    const size_t first = seen.emplace(lines[i], i).first->second;
    // A token's id is its line, so ignoring this one would change all that follow.
    if (lines[i].empty() || first != i) {
      throw InputError(
          definition.place_of_token(i),
          lines[i].empty() ? "the line is empty"
                           : fmt::format("{} is already on line {}", json_string(shorten(lines[i])), first + 1),
          fmt::format("remove the line or, if the ids after it must stay as they are, write [unused_{}] there", i));
    }
    definition.tokens.push_back({lines[i], static_cast<int32_t>(i)});
  }
  return as_word_list(std::move(definition), configs);
}

}  // namespace trireme::tokenization
