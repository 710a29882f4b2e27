// Llama 3's tokenizer.model: a line for each token, with its bytes in base64 and its rank. The pattern and the special
// tokens are not in the file, but in Meta's code.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "text/base64.h"
#include "text/forms/components.h"
#include "text/forms/forms.h"
#include "text/steps/byte_alphabet.h"

namespace trireme::tokenization {
namespace {

constexpr int32_t kLlama3Ranks = 128'000;
constexpr int32_t kLlama3SpecialTokens = 256;
constexpr int32_t kMostSpecialTokens = 65'536;

struct RankedBytes {
  std::string bytes;
  int32_t rank = 0;
};

std::optional<RankedBytes> read_line(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  RankedBytes token{from_base64(line.substr(0, space)).value_or("")};
  const char* end = line.data() + line.size();
  const std::from_chars_result number = std::from_chars(line.data() + space + 1, end, token.rank);
  if (token.bytes.empty() || number.ec != std::errc() || number.ptr != end) return std::nullopt;
  if (token.rank < 0 || token.rank >= kIdLimit) return std::nullopt;
  return token;
}

void read_ranked_tokens(std::string_view contents, const std::string& place, Definition& definition) {
  const std::vector<std::string_view> lines = lines_of(contents, place);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (trimmed(lines[i]).empty()) continue;
    const std::optional<RankedBytes> token = read_line(trimmed(lines[i]));
    if (!token || token->rank != std::ssize(definition.tokens)) {
      throw InputError(fmt::format("{}:{}", place, i + 1),
                       fmt::format("expected a token in base64 and the rank {}, found {}", definition.tokens.size(),
                                   json_string(shorten(lines[i]))),
                       "download the file again");
    }
    std::string& spelled = definition.strings.emplace_back();
    byte_alphabet::append_spelled(token->bytes, spelled);
    definition.tokens.push_back({spelled, token->rank});
  }
}

// As in Llama 3.1, which gave names to some that Llama 3 had reserved.
std::string special_token_name(int32_t index) {
  static constexpr std::string_view kFirst[] = {"begin_of_text",
                                                "end_of_text",
                                                "reserved_special_token_0",
                                                "reserved_special_token_1",
                                                "finetune_right_pad_id",
                                                "reserved_special_token_2",
                                                "start_header_id",
                                                "end_header_id",
                                                "eom_id",
                                                "eot_id",
                                                "python_tag"};
  return index < std::ssize(kFirst) ? fmt::format("<|{}|>", kFirst[index])
                                    : fmt::format("<|reserved_special_token_{}|>", index - 8);
}

// They follow the ranks with no gaps. The config names as many as it likes.
nlohmann::json special_tokens(int32_t ranks, const Configs& configs) {
  const Json named = configs.config["added_tokens_decoder"];
  int32_t count = 0;
  for (const int32_t id : ids_in(named)) count = std::max(count, id + 1 - ranks);
  if (count > kMostSpecialTokens) {
    named.fail(
        fmt::format("id {} is far beyond the {} of tokenizer.model", ranks + count - 1, count_of(ranks, "token")),
        "take both files from the same model");
  }
  nlohmann::json tokens = nlohmann::json::array();
  for (int32_t index = 0; index < (count > 0 ? count : kLlama3SpecialTokens); ++index) {
    const Json name = named[std::to_string(ranks + index)]["content"];
    tokens.push_back(special_token(name.string_or(special_token_name(index)), ranks + index));
  }
  return tokens;
}

}  // namespace

bool looks_like_tiktoken(std::string_view contents) {
  contents.remove_prefix(std::min(contents.find_first_not_of("\r\n"), contents.size()));
  return read_line(trimmed(contents.substr(0, contents.find_first_of("\r\n")))).has_value();
}

Definition read_tiktoken(const TokenizerSource& source, const Configs& configs) {
  const std::string place = source.place_of("tokenizer.model");
  Definition definition = converted_from(place);
  read_ranked_tokens(*source.find("tokenizer.model"), place, definition);
  const auto ranks = static_cast<int32_t>(definition.tokens.size());
  if (ranks != kLlama3Ranks) {
    log::warning(
        "{}: has {} where Llama 3's has {}, and is read with Llama 3's pattern and special tokens all the same", place,
        count_of(ranks, "token"), format_count(kLlama3Ranks));
  }

  std::vector<std::string_view> ranked;
  ranked.reserve(ranks);
  for (const Definition::Token& token : definition.tokens) ranked.push_back(token.text);
  definition.merges = merges_into(ranked, place);

  nlohmann::json components = llama3_components();
  components["added_tokens"] = special_tokens(ranks, configs);
  const std::string bos = special_token_name(0);
  const std::string eos = special_token_name(1);
  for (const nlohmann::json& token : components["added_tokens"]) {
    if (token["content"] == bos) definition.default_roles.push_back({"bos_token", bos});
    if (token["content"] == eos) definition.default_roles.push_back({"eos_token", eos});
  }
  set_components(components, definition);
  add_bos_and_eos(configs, /*adds_bos_by_default=*/true, definition);
  return definition;
}

}  // namespace trireme::tokenization
