#include "text/steps/pre_tokenizer.h"

#include <array>
#include <span>
#include <string>
#include <utility>

#include "text/settings.h"
#include "text/steps/byte_alphabet.h"
#include "text/steps/metaspace.h"
#include "text/steps/pattern.h"
#include "text/steps/unicode.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

using Workspace = PreTokenizer::Workspace;
using Steps = std::vector<PreTokenizer::Step>;
using Finder = std::function<void(std::string_view word, std::vector<TextSpan>& matches)>;

// GPT-2's pattern, which ByteLevel implies and so no file spells out.
constexpr std::string_view kByteLevelRegex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What becomes of a delimiter.
enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

Behavior read_behavior(const Json& json) {
  const std::string name = supported_name(
      json, "split behavior", {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  return name == "MergedWithNext" ? Behavior::kMergedWithNext : Behavior::kContiguous;
}

bool stay_together(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::kMergedWithPrevious: return !left_is_delimiter && right_is_delimiter;
    case Behavior::kMergedWithNext: return left_is_delimiter && !right_is_delimiter;
    case Behavior::kContiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

// The delimiters are the matches or, if `inverted`, the gaps between them. `matches` count from the word's start.
void split_word(TextSpan word, std::span<const TextSpan> matches, Behavior behavior, bool inverted,
                std::vector<TextSpan>& words) {
  TextSpan growing{word.begin, word.begin};
  bool after_delimiter = false;
  const auto cut = [&] {
    if (growing.begin < growing.end) words.push_back(growing);
    growing.begin = growing.end;
  };
  const auto take = [&](size_t end, bool is_delimiter) {
    if (!stay_together(behavior, after_delimiter, is_delimiter)) cut();
    growing.end = end;
    if (is_delimiter && behavior == Behavior::kRemoved) growing.begin = end;
    after_delimiter = is_delimiter;
  };
  for (const TextSpan& match : matches) {
    if (word.begin + match.begin > growing.end) take(word.begin + match.begin, inverted);
    take(word.begin + match.end, !inverted);
  }
  if (growing.end < word.end) take(word.end, inverted);
  cut();
}

PreTokenizer::Step split_at(Finder find, Behavior behavior, bool inverted = false) {
  return [find = std::move(find), behavior, inverted](Workspace& workspace) {
    for (const TextSpan& word : workspace.words) {
      find(word.of(workspace.text), workspace.matches);
      split_word(word, workspace.matches, behavior, inverted, workspace.next);
    }
  };
}

Finder finder_of(Pattern pattern) {
  return [pattern = std::move(pattern)](std::string_view word, std::vector<TextSpan>& matches) {
    pattern.find_all(word, matches);
  };
}

void find_punctuation(std::string_view word, std::vector<TextSpan>& matches) {
  matches.clear();
  for (size_t at = 0; at < word.size();) {
    const utf8::Character character = utf8::character_at(word, at);
    if (unicode::is_punctuation(character.code)) matches.push_back({at, at + character.size});
    at += character.size;
  }
}

// What a character does when words are cut by class. Neighbours of one of the last two stay together.
enum class Kind : uint8_t { kDropped, kAlone, kCommon, kOther };

PreTokenizer::Step split_by(Kind (*kind_of)(char32_t)) {
  std::array<Kind, 128> ascii_kinds{};
  for (char32_t code = 0; code < ascii_kinds.size(); ++code) ascii_kinds[code] = kind_of(code);
  return [=](Workspace& workspace) {
    const std::string_view text = workspace.text;
    for (const TextSpan word : workspace.words) {
      size_t begin = word.begin;
      Kind before = Kind::kDropped;
      for (size_t at = word.begin; at < word.end;) {
        const utf8::Character character = utf8::character_at(text, at);
        const Kind kind = character.size == 1 ? ascii_kinds[character.code] : kind_of(character.code);
        if (kind != before || kind == Kind::kAlone) {
          if (before != Kind::kDropped) workspace.next.push_back({begin, at});
          begin = at;
          before = kind;
        }
        at += character.size;
      }
      if (before != Kind::kDropped) workspace.next.push_back({begin, word.end});
    }
  };
}

Kind by_space(char32_t code) { return unicode::is_whitespace(code) ? Kind::kDropped : Kind::kCommon; }
Kind by_punctuation(char32_t code) { return unicode::is_punctuation(code) ? Kind::kAlone : by_space(code); }
Kind by_word(char32_t code) { return unicode::is_word_character(code) ? Kind::kOther : by_space(code); }
Kind by_digit(char32_t code) { return unicode::is_numeric(code) ? Kind::kAlone : Kind::kCommon; }
Kind by_number(char32_t code) { return unicode::is_numeric(code) ? Kind::kOther : Kind::kCommon; }

// Calls `edit(word, rewriter)` for each word, and makes the result the text.
template <class Function>
void rewrite_words(Workspace& workspace, const Function& edit) {
  if (workspace.rewriters_in_use == workspace.rewriters.size()) workspace.rewriters.emplace_back();
  Rewriter& text = workspace.rewriters[workspace.rewriters_in_use++];
  text.start(workspace.text, workspace.tracks);
  for (const TextSpan& word : workspace.words) {
    const size_t begin = text.position_of(word.begin);
    edit(word, text);
    workspace.next.push_back({begin, text.position_of(word.end)});
  }
  workspace.text = text.finish();
}

void add_prefix_space(Workspace& workspace) {
  rewrite_words(workspace, [](TextSpan word, Rewriter& text) {
    if (text.input()[word.begin] != ' ') text.replace({word.begin, word.begin}, " ");
  });
}

void spell_bytes(Workspace& workspace) {
  std::string spelled;
  rewrite_words(workspace, [&](TextSpan word, Rewriter& text) {
    for (size_t at = word.begin; at < word.end; ++at) {
      spelled.clear();
      byte_alphabet::append_spelled(text.input().substr(at, 1), spelled);
      if (spelled.size() > 1) text.replace({at, at + 1}, spelled);
    }
  });
}

void mark_spaces(const Metaspace& metaspace, Workspace& workspace) {
  static const Pattern space = Pattern::literal(" ");
  const bool wants_marker = metaspace.prepend == Metaspace::Prepend::kAlways ||
                            (metaspace.prepend == Metaspace::Prepend::kFirst && workspace.starts_text);
  rewrite_words(workspace, [&](TextSpan span, Rewriter& text) {
    const std::string_view word = span.of(text.input());
    if (wants_marker && !word.starts_with(' ') && !word.starts_with(metaspace.marker)) {
      text.replace({span.begin, span.begin}, metaspace.marker);
    }
    space.replace_all(span, metaspace.marker, text);
  });
}

void add_metaspace_steps(const Json& json, Steps& steps) {
  const Metaspace metaspace(json);
  // Which of several words is "first" would depend on their offsets in the original text, which are seldom tracked.
  if (metaspace.prepend == Metaspace::Prepend::kFirst && !steps.empty()) {
    refuse_setting(json["prepend_scheme"], "\"first\" is not supported after another pre-tokenizer");
  }
  steps.emplace_back([metaspace](Workspace& workspace) { mark_spaces(metaspace, workspace); });
  if (metaspace.splits) {
    steps.push_back(split_at(finder_of(Pattern::literal(metaspace.marker)), Behavior::kMergedWithNext));
  }
}

PreTokenizer::Step read_step(const Json& json, std::string_view type) {
  if (type == "BertPreTokenizer") return split_by(by_punctuation);
  if (type == "Digits") return split_by(json["individual_digits"].boolean() ? by_digit : by_number);
  if (type == "Whitespace") return split_by(by_word);
  if (type == "WhitespaceSplit") return split_by(by_space);
  if (type == "CharDelimiterSplit") {
    return split_at(finder_of(Pattern::literal(read_character(json["delimiter"]))), Behavior::kRemoved);
  }
  if (type == "Punctuation") {
    return split_at(find_punctuation, json["behavior"] ? read_behavior(json["behavior"]) : Behavior::kIsolated);
  }
  const Behavior behavior = read_behavior(json["behavior"]);
  const bool inverted = json["invert"].boolean();
  return split_at(finder_of(Pattern::read(json["pattern"])), behavior, inverted);
}

}  // namespace

PreTokenizer::PreTokenizer(const Json& json) {
  bool is_byte_level = false;
  for (const Json& step : steps_of(json, "pretokenizers")) {
    const std::string type = supported_name(step["type"], "pre-tokenizer",
                                            {"BertPreTokenizer", "ByteLevel", "CharDelimiterSplit", "Digits",
                                             "Metaspace", "Punctuation", "Split", "Whitespace", "WhitespaceSplit"});
    if (std::exchange(leaves_bytes_, type == "ByteLevel")) steps_.emplace_back(spell_bytes);
    if (type == "ByteLevel") {
      if (std::exchange(is_byte_level, true)) refuse_setting(step, "a second ByteLevel is not supported");
      if (step["add_prefix_space"].boolean()) steps_.emplace_back(add_prefix_space);
      if (step["use_regex"].boolean_or(true)) {
        steps_.push_back(split_at(finder_of(Pattern::regex(kByteLevelRegex, step.place())), Behavior::kIsolated));
      }
    } else if (type == "Metaspace") {
      add_metaspace_steps(step, steps_);
    } else {
      steps_.push_back(read_step(step, type));
    }
  }
}

void PreTokenizer::split(std::string_view text, bool starts_text, Workspace& workspace) const {
  workspace.starts_text = starts_text;
  workspace.text = text;
  workspace.rewriters_in_use = 0;
  workspace.words.clear();
  if (text.empty()) return;
  workspace.words.push_back({0, text.size()});
  for (const Step& step : steps_) {
    workspace.next.clear();
    step(workspace);
    workspace.words.swap(workspace.next);
  }
}

TextSpan PreTokenizer::Workspace::origin_of(TextSpan span) const {
  for (size_t i = rewriters_in_use; i > 0; --i) span = rewriters[i - 1].origin_of(span);
  return span;
}

}  // namespace trireme::tokenization
