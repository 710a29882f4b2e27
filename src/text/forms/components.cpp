#include "text/forms/components.h"

#include <string>

namespace trireme::tokenization {
namespace {

using nlohmann::json;

json byte_level(bool adds_prefix_space, bool uses_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", adds_prefix_space},
          {"trim_offsets", true},
          {"use_regex", uses_regex}};
}

// GPT-4's pattern, with `digits` for what is taken of a number at a time.
json split_then_byte_level(std::string_view digits, bool adds_prefix_space) {
  const std::string regex = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(digits) +
                            R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  return {{"type", "Sequence"},
          {"pretokenizers", json::array({split_at_regex(regex), byte_level(adds_prefix_space, false)})}};
}

}  // namespace

json bert_components(const Configs& configs, bool lowercases_by_default) {
  const Json& config = configs.config;
  json components;
  components["normalizer"] = {
      {"type", "BertNormalizer"},
      {"clean_text", true},
      {"handle_chinese_chars", config["tokenize_chinese_chars"].boolean_or(true)},
      {"strip_accents", config["strip_accents"] ? json(config["strip_accents"].boolean()) : json()},
      {"lowercase", config["do_lower_case"].boolean_or(lowercases_by_default)}};
  components["pre_tokenizer"]["type"] = "BertPreTokenizer";
  components["model"] = {{"type", "WordPiece"}, {"continuing_subword_prefix", "##"}, {"max_input_chars_per_word", 100}};
  components["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
  return components;
}

json byte_level_components(Family family, const Configs& configs) {
  const bool adds_prefix_space = configs.config["add_prefix_space"].boolean_or(false);
  json components;
  components["normalizer"] = nullptr;
  if (family == Family::kNeoX || family == Family::kQwen2) components["normalizer"]["type"] = "NFC";
  components["pre_tokenizer"] = family == Family::kQwen2 ? split_then_byte_level(R"(\p{N})", adds_prefix_space)
                                                         : byte_level(adds_prefix_space, true);
  components["model"]["type"] = "BPE";
  components["decoder"] = byte_level(true, true);
  return components;
}

json llama3_components() {
  json components;
  components["pre_tokenizer"] = split_then_byte_level(R"(\p{N}{1,3})", false);
  components["model"] = {{"type", "BPE"}, {"ignore_merges", true}};
  components["decoder"] = byte_level(true, true);
  return components;
}

json split_at_regex(std::string_view regex) {
  return {{"type", "Split"}, {"pattern", {{"Regex", regex}}}, {"behavior", "Isolated"}, {"invert", false}};
}

json special_token(std::string_view content, int64_t id) {
  return {{"id", id},        {"content", content},  {"single_word", false}, {"lstrip", false},
          {"rstrip", false}, {"normalized", false}, {"special", true}};
}

}  // namespace trireme::tokenization
