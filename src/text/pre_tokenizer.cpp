#include "text/pre_tokenizer.h"

#include <span>

#include "text/byte_alphabet.h"
#include "text/metaspace.h"
#include "text/tokenizer_file.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace trireme {
namespace {

using Workspace = PreTokenizer::Workspace;
using Steps = std::vector<PreTokenizer::Step>;
using Finder = std::function<void(std::string_view word, std::vector<Match>& matches)>;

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

// The delimiters are the matches or, if `inverted`, the gaps between them.
void split_word(std::string_view word, std::span<const Match> matches, Behavior behavior, bool inverted, Words& words) {
  size_t done = 0;
  bool after_delimiter = false;
  const auto take = [&](size_t end, bool is_delimiter) {
    if (!stay_together(behavior, after_delimiter, is_delimiter)) words.cut();
    if (!is_delimiter || behavior != Behavior::kRemoved) words.text += word.substr(done, end - done);
    done = end;
    after_delimiter = is_delimiter;
  };
  for (const Match& match : matches) {
    if (match.begin > done) take(match.begin, inverted);
    take(match.end, !inverted);
  }
  if (done < word.size()) take(word.size(), inverted);
  words.cut();
}

PreTokenizer::Step split_at(Finder find, Behavior behavior, bool inverted = false) {
  return [find = std::move(find), behavior, inverted](Workspace& workspace) {
    for (size_t i = 0; i < workspace.words.size(); ++i) {
      find(workspace.words[i], workspace.matches);
      split_word(workspace.words[i], workspace.matches, behavior, inverted, workspace.next);
    }
  };
}

Finder finder_of(Pattern pattern) {
  return [pattern = std::move(pattern)](std::string_view word, std::vector<Match>& matches) {
    pattern.find_all(word, matches);
  };
}

void find_digits(std::string_view word, std::vector<Match>& matches) {
  matches.clear();
  for (size_t at = 0; at < word.size();) {
    const utf8::Character character = utf8::character_at(word, at);
    if (unicode::is_numeric(character.code)) matches.push_back({at, at + character.size});
    at += character.size;
  }
}

void add_prefix_space(Workspace& workspace) {
  for (size_t i = 0; i < workspace.words.size(); ++i) {
    if (!workspace.words[i].starts_with(' ')) workspace.next.text += ' ';
    workspace.next.text += workspace.words[i];
    workspace.next.cut();
  }
}

void spell_bytes(Workspace& workspace) {
  Words& next = workspace.next;
  next.text.resize(2 * workspace.words.text.size());
  char* spelled = next.text.data();
  size_t size = 0;
  for (size_t i = 0; i < workspace.words.size(); ++i) {
    for (const char byte : workspace.words[i]) {
      // Both bytes are always written: a branch on the length would be mispredicted at every space.
      const char32_t code = byte_alphabet::kCharacterOfByte[static_cast<unsigned char>(byte)];
      spelled[size] = static_cast<char>(code < 0x80 ? code : 0xc0 | (code >> 6));
      spelled[size + 1] = static_cast<char>(0x80 | (code & 0x3f));
      size += code < 0x80 ? 1 : 2;
    }
    next.cut_at(size);
  }
  next.text.resize(size);
}

void mark_spaces(const Metaspace& metaspace, Workspace& workspace) {
  static const Pattern space = Pattern::literal(" ");
  const bool wants_marker = metaspace.prepend == Metaspace::Prepend::kAlways ||
                            (metaspace.prepend == Metaspace::Prepend::kFirst && workspace.starts_text);
  for (size_t i = 0; i < workspace.words.size(); ++i) {
    const std::string_view word = workspace.words[i];
    if (wants_marker && !word.starts_with(' ') && !word.starts_with(metaspace.marker)) {
      workspace.next.text += metaspace.marker;
    }
    space.append_replaced(word, metaspace.marker, workspace.next.text);
    workspace.next.cut();
  }
}

void add_steps(const Json& json, Steps& steps) {
  const std::string type = supported_name(json["type"], "pre-tokenizer", {"ByteLevel", "Digits", "Metaspace", "Split"});
  if (type == "ByteLevel") {
    if (json["add_prefix_space"].boolean()) steps.emplace_back(add_prefix_space);
    if (json["use_regex"].boolean_or(true)) {
      steps.push_back(split_at(finder_of(Pattern::regex(kByteLevelRegex, json.place())), Behavior::kIsolated));
    }
    steps.emplace_back(spell_bytes);
  } else if (type == "Digits") {
    steps.push_back(
        split_at(find_digits, json["individual_digits"].boolean() ? Behavior::kIsolated : Behavior::kContiguous));
  } else if (type == "Metaspace") {
    const Metaspace metaspace(json);
    // Which of several words is "first" would depend on their offsets in the original text, which are not tracked.
    if (metaspace.prepend == Metaspace::Prepend::kFirst && !steps.empty()) {
      refuse_setting(json["prepend_scheme"], "\"first\" is not supported after another pre-tokenizer");
    }
    steps.emplace_back([metaspace](Workspace& workspace) { mark_spaces(metaspace, workspace); });
    if (metaspace.splits) {
      steps.push_back(split_at(finder_of(Pattern::literal(metaspace.marker)), Behavior::kMergedWithNext));
    }
  } else {
    const Behavior behavior = read_behavior(json["behavior"]);
    const bool inverted = json["invert"].boolean();
    steps.push_back(split_at(finder_of(Pattern::read(json["pattern"])), behavior, inverted));
  }
}

}  // namespace

PreTokenizer::PreTokenizer(const Json& json) {
  for (const Json& step : steps_of(json, "pretokenizers")) add_steps(step, steps_);
}

const Words& PreTokenizer::split(std::string_view text, bool starts_text, Workspace& workspace) const {
  workspace.starts_text = starts_text;
  workspace.words.clear();
  workspace.words.text = text;
  workspace.words.cut();
  for (const Step& step : steps_) {
    workspace.next.clear();
    step(workspace);
    std::swap(workspace.words, workspace.next);
  }
  return workspace.words;
}

}  // namespace trireme
