#include "text/gguf_vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "text/chat_source.h"
#include "text/special_tokens.h"

namespace trireme {

using namespace tokenization;

namespace {

constexpr std::string_view kSpaceMark = "▁";

// A splitting rule that llama.cpp has under this name.
struct KnownSplit {
  std::string_view name;
  std::string regex;
  std::optional<bool> ignores_merges;  // nothing if either gives the same ids, as with tiktoken's tables
};

std::vector<KnownSplit> known_splits() {
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto like_gpt4 = [&](std::string_view word, std::string_view digits, std::string_view marks) {
    return fmt::format(R"({}|{}{}+|{}| ?[^\s\p{{L}}{}\p{{N}}]+[\r\n]*{})", endings, lead, word, digits, marks, spaces);
  };
  const auto by_case = [&](const std::string& ending, std::string_view digits) {
    constexpr std::string_view kUpper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    constexpr std::string_view kLower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{5})", lead, kUpper, kLower,
                       ending, digits, spaces);
  };
  return {{"llama-bpe", like_gpt4(R"(\p{L})", R"(\p{N}{1,3})", ""), true},
          {"smaug-bpe", like_gpt4(R"(\p{L})", R"(\p{N}{1,3})", ""), false},
          {"qwen2", like_gpt4(R"(\p{L})", R"(\p{N})", ""), false},
          {"qwen35", like_gpt4(R"([\p{L}\p{M}])", R"(\p{N})", R"(\p{M})"), false},
          {"tekken", by_case("", R"(\p{N})"), true},
          {"gpt-4o", by_case(endings + "?", R"(\p{N}{1,3})"), std::nullopt}};
}

[[noreturn]] void refuse_for_gguf(const Json& setting, std::string_view problem) {
  throw InputError(setting.place(), fmt::format("llama.cpp cannot reproduce this tokenizer: {}", problem),
                   "export the model as a folder, for Transformers or vLLM");
}

bool is_step(const Json& step, std::string_view type) { return step["type"].string_or("") == type; }

std::string name_of_split(const Json& settings) {
  const Json pre = settings["pre_tokenizer"];
  const std::vector<Json> steps = steps_of(pre, "pretokenizers");
  const bool ignores_merges = settings["model"]["ignore_merges"].boolean_or(false);
  // llama.cpp takes the text as it comes, which is nearly always in NFC already.
  for (const Json& step : steps_of(settings["normalizer"], "normalizers")) {
    if (!is_step(step, "NFC")) refuse_for_gguf(step, "it has no such normalizer");
  }
  if (steps.back()["add_prefix_space"].boolean_or(true))
    refuse_for_gguf(steps.back(), "it adds no space before a text of bytes");

  if (steps.back()["use_regex"].boolean_or(true) && !ignores_merges) {
    if (steps.size() == 1) return "gpt-2";
    if (steps.size() == 2 && is_step(steps[0], "Digits") && steps[0]["individual_digits"].boolean_or(false))
      return "smollm";
  } else if (steps.size() == 2 && is_step(steps[0], "Split") && !steps[1]["use_regex"].boolean_or(true)) {
    const bool keeps_matches =
        steps[0]["behavior"].string() == (steps[0]["invert"].boolean_or(false) ? "Removed" : "Isolated");
    for (const KnownSplit& known : known_splits()) {
      if (keeps_matches && steps[0]["pattern"]["Regex"].string_or("") == known.regex &&
          known.ignores_merges.value_or(ignores_merges) == ignores_merges)
        return std::string(known.name);
    }
  }
  refuse_for_gguf(pre, "none of its rules splits a text in this way");
}

// Whether a mark goes before each stretch of text. llama.cpp does that for all stretches or for none.
bool read_space_prefix(const Json& settings, bool has_chat_template) {
  bool adds_prefix = false;
  bool marks_spaces = false;
  for (const Json& step : steps_of(settings["normalizer"], "normalizers")) {
    const bool prepends = is_step(step, "Prepend") && step["prepend"].string() == kSpaceMark;
    const bool marks = is_step(step, "Replace") && step["pattern"]["String"].string_or("") == " " &&
                       step["content"].string() == kSpaceMark;
    if (!prepends && !marks) refuse_for_gguf(step, "it has no such normalizer");
    adds_prefix |= prepends;
    marks_spaces |= marks;
  }
  for (const Json& step : steps_of(settings["pre_tokenizer"], "pretokenizers")) {
    if (marks_spaces && is_step(step, "Split") && step["pattern"]["String"].string_or("") == " ")
      continue;  // none is left
    if (!is_step(step, "Metaspace") || step["replacement"].string() != kSpaceMark || step["split"].boolean_or(true))
      refuse_for_gguf(step, "none of its rules splits a text in this way");
    marks_spaces = true;
    const std::string scheme = step["prepend_scheme"].string_or("always");
    adds_prefix |= scheme == "always" || (scheme == "first" && !has_chat_template);
    if (scheme != "first") continue;
    log::info("this tokenizer puts a space only before a text's start; llama.cpp will agree with it on {}",
              has_chat_template ? "texts that begin with a special token, as chats do" : "texts with no special token");
  }
  if (!marks_spaces) refuse_for_gguf(settings["model"], "it is neither byte-level BPE nor SentencePiece's");
  return adds_prefix;
}

// llama.cpp joins any two neighbours that make a token, the best token first. That is BPE only if every such pair is a
// merge, as in the tables that come from SentencePiece. Empty if some pair is not.
std::vector<float> scores_by_merges(const Definition& definition, const GgufVocabulary& vocabulary) {
  constexpr float kNever = -1e9F;
  std::unordered_map<std::string_view, size_t> ids;
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.types[id] == GgufVocabulary::kNormal) ids.emplace(vocabulary.tokens[id], id);
  }
  std::vector<float> scores(vocabulary.tokens.size(), kNever);
  std::set<std::pair<size_t, size_t>> cuts;
  for (size_t rank = 0; rank < definition.merges.size(); ++rank) {
    const Definition::Merge& merge = definition.merges[rank];
    const auto joined = ids.find(fmt::format("{}{}", merge.left, merge.right));
    if (joined == ids.end()) continue;
    scores[joined->second] = std::max(scores[joined->second], -static_cast<float>(rank));
    cuts.emplace(joined->second, merge.left.size());
  }
  for (const auto& [text, id] : ids) {
    for (size_t cut = 1; cut < text.size(); ++cut) {
      if (ids.contains(text.substr(0, cut)) && ids.contains(text.substr(cut)) && !cuts.contains({id, cut})) return {};
    }
  }
  return scores;
}

void describe_sentencepiece(const Definition& definition, bool has_chat_template, GgufVocabulary& vocabulary) {
  const Json model = definition.settings["model"];
  vocabulary.adds_space_prefix = read_space_prefix(definition.settings, has_chat_template);
  int bytes = 0;
  bool lines_are_apart = true;
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    const std::string& text = vocabulary.tokens[id];
    int32_t& type = vocabulary.types[id];
    // It would print the marks of a token that is not a normal one.
    if (type == GgufVocabulary::kUserDefined && text.starts_with(kSpaceMark)) type = GgufVocabulary::kNormal;
    if (text.size() == 6 && text.starts_with("<0x") && text.ends_with('>')) type = GgufVocabulary::kByte;
    bytes += type == GgufVocabulary::kByte || text == "\t" ? 1 : 0;  // Gemma has a tab in the place of its byte
    lines_are_apart &= text.find('\n') == std::string::npos || text.find_first_not_of('\n') == std::string::npos;
  }
  if (!model["byte_fallback"].boolean_or(false) || bytes < 256 || model["ignore_merges"].boolean_or(false))
    refuse_for_gguf(model, "it needs plain BPE with a token for each byte");

  vocabulary.scores = scores_by_merges(definition, vocabulary);
  vocabulary.model = vocabulary.scores.empty() ? "gemma4" : "llama";
  vocabulary.pre = vocabulary.scores.empty() ? "gemma4" : "default";
  if (vocabulary.scores.empty() && (vocabulary.adds_space_prefix || !vocabulary.adds_bos || !lines_are_apart))
    refuse_for_gguf(model, "its merges are not those that SentencePiece would make");
}

// Returns whether they strip as Phi-3's do. Other tokens' spaces matter only where a prompt has some.
bool check_stripping(const SpecialTokens& special, const Json& settings, const std::optional<ChatSource>& chat) {
  constexpr std::array<std::string_view, 3> kKeptByPhi3 = {"<unk>", "<s>", "<|endoftext|>"};
  const auto is_as_in_phi3 = [&](const AddedToken& token) {
    return !token.lstrip && token.rstrip == (std::ranges::count(kKeptByPhi3, token.content) == 0);
  };
  if (special.id_of("</s>") && std::ranges::all_of(special.added(), is_as_in_phi3) &&
      std::ranges::all_of(kKeptByPhi3, [&](std::string_view text) { return special.id_of(text).has_value(); }))
    return true;

  const auto is_in_template = [&](const std::string& before, const AddedToken& token, const std::string& after) {
    return chat && chat->usual.text.find(before + token.content + after) != std::string::npos;
  };
  std::vector<std::string> strippers;
  for (const AddedToken& token : special.added()) {
    if (token.lstrip || token.rstrip) strippers.push_back(printable(token.content));
    for (const std::string space : {" ", "\n", "\\n"}) {
      if (token.single_word || (token.lstrip && is_in_template(space, token, "")) ||
          (token.rstrip && is_in_template("", token, space)))
        refuse_for_gguf(settings["added_tokens"],
                        fmt::format("it would not treat the text beside {} alike", printable(token.content)));
    }
  }
  if (!strippers.empty()) log::info("llama.cpp will keep any spaces beside {}", list_of(strippers, "and", 3));
  return false;
}

}  // namespace

GgufVocabulary::GgufVocabulary(const TokenizerSource& source, int64_t size) : tokens(size), types(size, kUnused) {
  const Configs configs(source);
  const Definition definition = read_definition(source, configs);
  const Vocabulary words(definition);
  const SpecialTokens special(definition, words, configs, source);
  const std::optional<ChatSource> chat = ChatSource::find(source);
  const Json& settings = definition.settings;
  if (definition.model_type != "BPE")
    refuse_for_gguf(settings["model"], "a decoder's must be BPE, and this is " + definition.model_type);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!settings["model"][affix].string_or("").empty())
      refuse_for_gguf(settings["model"][affix], "it marks no parts of words");
  }

  const auto put = [&](int64_t id, std::string_view text, TokenType type) {
    if (id < size) std::tie(tokens[id], types[id]) = std::pair(std::string(text), type);
  };
  for (int64_t id = 0; id < size; ++id) tokens[id] = fmt::format("[PAD{}]", id);
  for (const Definition::Token& token : definition.tokens) put(token.id, token.text, kNormal);
  for (const AddedToken& token : special.added()) put(token.id, token.content, token.special ? kControl : kUserDefined);

  adds_bos = !special.prefix().empty();
  adds_eos = !special.suffix().empty();
  bos = adds_bos ? special.prefix()[0] : special.id_for("bos_token");
  eos = special.id_for("eos_token");
  unknown = special.id_for("unk_token");
  pad = special.id_for("pad_token");
  if (special.prefix().size() > 1 || special.suffix().size() > 1 || (adds_eos && special.suffix()[0] != eos))
    refuse_for_gguf(settings["post_processor"], "it puts only a BOS and an EOS around a text");
  strips_as_phi3 = check_stripping(special, settings, chat);

  const std::vector<Json> steps = steps_of(settings["pre_tokenizer"], "pretokenizers");
  if (!steps.empty() && is_step(steps.back(), "ByteLevel")) {
    model = "gpt2";
    pre = name_of_split(settings);
  } else {
    describe_sentencepiece(definition, chat.has_value(), *this);
  }
  if (!scores.empty()) return;
  for (const Definition::Merge& merge : definition.merges)
    merges.push_back(fmt::format("{} {}", merge.left, merge.right));
}

}  // namespace trireme
