#include "text/steps/normalizer.h"

#include <fmt/format.h>

#include <array>
#include <memory>

#include "base/strings.h"
#include "text/base64.h"
#include "text/steps/character_map.h"
#include "text/steps/pattern.h"
#include "text/steps/unicode.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

using Step = Normalizer::Step;
using unicode::NormalForm;

// The most that a real one does is 11 times, for U+FDFA under NFKC.
constexpr size_t kMostGrowth = 100;

// Replaces each character that `changes` by what `append` makes of it.
Step map_characters(bool (*changes)(char32_t), void (*append)(char32_t, std::string&)) {
  std::array<bool, 128> ascii_changes{};
  for (char32_t code = 0; code < ascii_changes.size(); ++code) ascii_changes[code] = changes(code);
  return [=](Rewriter& text) {
    const std::string_view input = text.input();
    std::string replacement;
    for (size_t at = 0; at < input.size();) {
      const utf8::Character character = utf8::character_at(input, at);
      if (character.size == 1 ? ascii_changes[character.code] : changes(character.code)) {
        replacement.clear();
        append(character.code, replacement);
        text.replace({at, at + character.size}, replacement);
      }
      at += character.size;
    }
  };
}

Step remove_characters(bool (*is_removed)(char32_t)) {
  return map_characters(is_removed, [](char32_t, std::string&) {});
}

Step lower_case() { return map_characters(unicode::changes_in_lower_case, unicode::append_lower_case); }

Step normal_form(NormalForm form) {
  return [form](Rewriter& text) { unicode::normalize(form, text); };
}

Step prepend(const Json& json) {
  return [prefix = json["prepend"].string()](Rewriter& text) {
    if (!text.input().empty()) text.replace({0, 0}, prefix);
  };
}

Step replace(const Json& json) {
  return [pattern = Pattern::read(json["pattern"]), content = json["content"].string()](Rewriter& text) {
    pattern.replace_all({0, text.input().size()}, content, text);
  };
}

Step strip(const Json& json) {
  return [left = json["strip_left"].boolean(), right = json["strip_right"].boolean()](Rewriter& text) {
    const std::string_view input = text.input();
    const size_t begin = left ? unicode::skip_whitespace(input, 0) : 0;
    text.replace({0, begin}, "");
    if (right) text.replace({unicode::skip_whitespace_back(input, input.size(), begin), input.size()}, "");
  };
}

Step precompiled(const Json& json, Library library) {
  const Json blob = json["precompiled_charsmap"];
  const auto map = std::make_shared<const CharacterMap>(from_base64(blob.string()).value_or(""), library, blob.place());
  return [map](Rewriter& text) { map->apply(text); };
}

void add_bert_steps(const Json& json, std::vector<Step>& steps) {
  if (json["clean_text"].boolean()) {
    steps.push_back(map_characters(
        [](char32_t code) { return code != ' ' && (unicode::is_invisible(code) || unicode::is_whitespace(code)); },
        [](char32_t code, std::string& text) { text += unicode::is_invisible(code) ? "" : " "; }));
  }
  if (json["handle_chinese_chars"].boolean()) {
    steps.push_back(map_characters(unicode::is_ideograph, [](char32_t code, std::string& text) {
      text += ' ';
      utf8::append(code, text);
      text += ' ';
    }));
  }
  if (json["strip_accents"].boolean_or(json["lowercase"].boolean())) {
    steps.push_back(normal_form(NormalForm::kNfd));
    steps.push_back(remove_characters(unicode::is_nonspacing_mark));
  }
  if (json["lowercase"].boolean()) steps.push_back(lower_case());
}

Step read_normalizer_step(const Json& json, std::string_view type, Library library) {
  if (type == "Lowercase") return lower_case();
  if (type == "NFC") return normal_form(NormalForm::kNfc);
  if (type == "NFD") return normal_form(NormalForm::kNfd);
  if (type == "NFKC") return normal_form(NormalForm::kNfkc);
  if (type == "NFKD") return normal_form(NormalForm::kNfkd);
  if (type == "Precompiled") return precompiled(json, library);
  if (type == "Prepend") return prepend(json);
  if (type == "Replace") return replace(json);
  return type == "Strip" ? strip(json) : remove_characters(unicode::is_mark);
}

}  // namespace

Normalizer::Normalizer(const Json& json, Library library) : place_(json.place()) {
  for (const Json& step : steps_of(json, "normalizers")) {
    const std::string type = supported_name(step["type"], "normalizer",
                                            {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Precompiled",
                                             "Prepend", "Replace", "Strip", "StripAccents"});
    if (type == "BertNormalizer") {
      add_bert_steps(step, steps_);
    } else {
      steps_.push_back(read_normalizer_step(step, type, library));
    }
  }
}

std::string_view Normalizer::normalize(std::string_view text, Workspace& workspace) const {
  const size_t most = kMostGrowth * (text.size() + 10);
  workspace.steps.resize(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    workspace.steps[i].start(text, workspace.tracks);
    steps_[i](workspace.steps[i]);
    text = workspace.steps[i].finish();
    if (text.size() > most) refuse_setting(place_, fmt::format("it makes a text over {} times as long", kMostGrowth));
  }
  return text;
}

TextSpan Normalizer::Workspace::origin_of(TextSpan span) const {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) span = step->origin_of(span);
  return span;
}

}  // namespace trireme::tokenization
