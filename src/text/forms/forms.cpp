#include "text/forms/forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/wording.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

// Trying every cut of a token is quadratic in its length.
constexpr size_t kLongestRankedToken = 1024;

}  // namespace

Definition read_definition(const TokenizerSource& source, const Configs& configs) {
  if (source.find("tokenizer.json") != nullptr) return read_tokenizer_json(source, configs);
  for (const TokenizerSource::Entry& file : source.files) {
    if (!file.contents.starts_with("version https://git-lfs")) continue;
    throw InputError(source.place_of(file.name), "this is a Git LFS pointer, not the file itself",
                     "run `git lfs pull` in its folder");
  }
  if (const std::string* model = source.find("tokenizer.model")) {
    return looks_like_tiktoken(*model) ? read_tiktoken(source, configs) : read_sentencepiece(source, configs);
  }
  const bool has_merges = source.find("merges.txt") != nullptr;
  const bool has_table = source.find("vocab.json") != nullptr;
  if (has_table && has_merges) return read_vocab_and_merges(source, configs);
  if (source.find("vocab.txt") != nullptr) return read_vocab_txt(source, configs);
  if (has_table) return as_word_list(read_vocab_json(source), configs);
  throw InputError(source.path.string(),
                   has_merges ? "has merges.txt but no vocab.json"
                              : "has no tokenizer.json, tokenizer.model, vocab.json or vocab.txt",
                   "copy the model's tokenizer files there, or set model.tokenizer to a folder that has them");
}

Definition converted_from(const std::string& place) {
  const auto the_file = [place](size_t) { return place; };
  return {.settings = Json::parse("{}", place, ""),
          .place_of_token = the_file,
          .place_of_merge = the_file,
          .is_converted = true};
}

void set_components(const nlohmann::json& components, Definition& definition) {
  definition.settings =
      Json::parse(components.dump(), definition.settings.place(), std::string(kBrokenTokenizerRemedy));
  definition.model_type = definition.settings["model"]["type"].string();
}

std::optional<Definition::Merge> parse_merge(std::string_view line) {
  if (std::ranges::count(line, ' ') != 1) return std::nullopt;
  return {{line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1)}};
}

std::vector<std::string_view> lines_of(std::string_view contents, const std::string& place) {
  const char line_end = contents.find('\n') == std::string_view::npos ? '\r' : '\n';
  if (const size_t valid = utf8::valid_length(contents); valid < contents.size()) {
    throw InputError(fmt::format("{}:{}", place, 1 + std::ranges::count(contents.substr(0, valid), line_end)),
                     fmt::format("not valid UTF-8 (byte 0x{:02x})", static_cast<unsigned char>(contents[valid])),
                     "save the file as UTF-8");
  }
  contents = contents.substr(0, contents.find_last_not_of(" \t\r\n\x1a") + 1);
  std::vector<std::string_view> lines;
  while (!contents.empty()) {
    const std::string_view line = contents.substr(0, contents.find(line_end));
    lines.push_back(line.substr(0, line.find_last_not_of('\r') + 1));
    contents.remove_prefix(std::min(line.size() + 1, contents.size()));
  }
  return lines;
}

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  const auto is_blank = [](char byte) { return byte == ' ' || byte == '\t'; };
  while (!line.empty() && (is_blank(line.front()) || line.starts_with(kNoBreakSpace))) {
    line.remove_prefix(is_blank(line.front()) ? 1 : kNoBreakSpace.size());
  }
  while (!line.empty() && (is_blank(line.back()) || line.ends_with(kNoBreakSpace))) {
    line.remove_suffix(is_blank(line.back()) ? 1 : kNoBreakSpace.size());
  }
  return line;
}

bool has_token(const Definition& definition, std::string_view text) {
  return std::ranges::find(definition.tokens, text, &Definition::Token::text) != definition.tokens.end();
}

std::vector<Definition::Merge> merges_into(std::span<const std::string_view> ranked, const std::string& place) {
  std::unordered_map<std::string_view, size_t> ranks(ranked.size());
  for (const std::string_view token : ranked) ranks.emplace(token, ranks.size());

  std::vector<Definition::Merge> merges;
  for (const std::string_view token : ranked) {
    if (token.size() > kLongestRankedToken) {
      refuse_setting(
          place, fmt::format("the token {} is longer than {} bytes", json_string(shorten(token)), kLongestRankedToken));
    }
    const auto first = std::ssize(merges);
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (utf8::is_continuation(token[cut])) continue;
      const Definition::Merge merge{token.substr(0, cut), token.substr(cut)};
      if (ranks.contains(merge.left) && ranks.contains(merge.right)) merges.push_back(merge);
    }
    std::ranges::sort(merges.begin() + first, merges.end(), {},
                      [&](const Definition::Merge& merge) { return ranks.at(merge.left); });
  }
  return merges;
}

void add_bos_and_eos(const Configs& configs, bool adds_bos_by_default, Definition& definition) {
  if (configs.config["add_bos_token"].boolean_or(adds_bos_by_default)) definition.prefix_role = "bos_token";
  if (configs.config["add_eos_token"].boolean_or(false)) definition.suffix_role = "eos_token";
}

}  // namespace trireme::tokenization
