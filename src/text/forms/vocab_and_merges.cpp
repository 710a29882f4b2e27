// vocab.json with merges.txt: byte-level BPE. The files do not say how text is cut into words; the class does.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "text/forms/components.h"
#include "text/forms/forms.h"

namespace trireme::tokenization {
namespace {

constexpr std::string_view kNameTheClass =
    "set tokenizer_class in tokenizer_config.json to GPT2Tokenizer, RobertaTokenizer, GPTNeoXTokenizer or "
    "Qwen2Tokenizer, or give a tokenizer.json";

void read_merges_file(const TokenizerSource& source, Definition& definition) {
  const std::string place = source.place_of("merges.txt");
  const std::vector<std::string_view> lines = lines_of(*source.find("merges.txt"), place);
  std::vector<size_t> line_numbers;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = trimmed(lines[i]);
    if (line.empty() || line.starts_with("#version")) continue;
    const std::optional<Definition::Merge> merge = parse_merge(line);
    if (!merge) {
      throw InputError(fmt::format("{}:{}", place, i + 1), "expected two tokens, found " + json_string(shorten(line)),
                       kBrokenTokenizerRemedy);
    }
    definition.merges.push_back(*merge);
    line_numbers.push_back(i + 1);
  }
  definition.place_of_merge = [place, numbers = std::move(line_numbers)](size_t index) {
    return fmt::format("{}:{}", place, numbers[index]);
  };
}

Family family_of(const Definition& definition, const Configs& configs) {
  const Family named = configs.family;
  if (named == Family::kGpt2 || named == Family::kRoberta || named == Family::kNeoX || named == Family::kQwen2) {
    return named;
  }
  if (configs.stated != Family::kUnknown && configs.stated != Family::kGeneric) {
    const Json name = configs.config["tokenizer_class"];
    name.fail(name.shown() + " is not supported with vocab.json and merges.txt", kNameTheClass);
  }

  const auto has = [&](std::string_view text) { return has_token(definition, text); };
  // GPT-2's pattern never leaves a full stop and a newline in one word, and Qwen2's never two digits.
  const bool is_like_gpt2 = !has(".Ċ");
  if (!has("Ġ") || (!is_like_gpt2 && has("10"))) {
    throw InputError(definition.settings.place(), "the files do not say how text is cut into words", kNameTheClass);
  }
  Family family = Family::kQwen2;
  if (is_like_gpt2) family = has("<|padding|>") ? Family::kNeoX : Family::kGpt2;
  if (is_like_gpt2 && has("<s>") && has("</s>") && has("<mask>")) family = Family::kRoberta;
  log::info("{}: no tokenizer_class is given, so it is read as by {}", definition.settings.place(),
            class_name_of(family));
  return family;
}

}  // namespace

Definition read_vocab_and_merges(const TokenizerSource& source, const Configs& configs) {
  Definition definition = read_vocab_json(source);
  read_merges_file(source, definition);
  definition.family = family_of(definition, configs);
  definition.default_roles = roles_of(definition.family);

  nlohmann::json components = byte_level_components(definition.family, configs);
  if (definition.family == Family::kRoberta) {
    definition.prefix_role = "cls_token";
    definition.suffix_role = "sep_token";
    // As in RoBERTa's own tokenizer.json, the mask stands for a word with the space before it.
    const auto mask = std::ranges::find(definition.tokens, "<mask>", &Definition::Token::text);
    if (mask != definition.tokens.end() && !configs.entry("mask_token").is_object()) {
      components["added_tokens"].push_back(special_token(mask->text, mask->id));
      components["added_tokens"][0]["lstrip"] = true;
    }
  } else {
    add_bos_and_eos(configs, /*adds_bos_by_default=*/false, definition);
  }
  set_components(components, definition);
  return definition;
}

}  // namespace trireme::tokenization
