#include "text/configs.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/wording.h"
#include "text/settings.h"

namespace trireme::tokenization {
namespace {

struct Named {
  std::string_view name;
  Family family;
};

// A family's own name comes first.
constexpr Named kClasses[] = {{"PreTrainedTokenizerFast", Family::kGeneric},
                              {"TokenizersBackend", Family::kGeneric},
                              {"BertTokenizer", Family::kBert},
                              {"DistilBertTokenizer", Family::kBert},
                              {"ElectraTokenizer", Family::kBert},
                              {"GPT2Tokenizer", Family::kGpt2},
                              {"LlamaTokenizer", Family::kLlama},
                              {"GPTNeoXTokenizer", Family::kNeoX},
                              {"Qwen2Tokenizer", Family::kQwen2},
                              {"RobertaTokenizer", Family::kRoberta},
                              {"BartTokenizer", Family::kRoberta}};

// Models of type llama and mistral come with tokenizers of several families.
constexpr Named kModelTypes[] = {{"bert", Family::kBert},   {"gpt2", Family::kGpt2},   {"mpt", Family::kNeoX},
                                 {"qwen2", Family::kQwen2}, {"qwen3", Family::kQwen2}, {"roberta", Family::kRoberta}};

struct Convention {
  std::string_view role;
  std::string_view word;
  std::string_view lower_case;
};

constexpr Convention kConventions[] = {{"bos_token", "BOS", "bos"},   {"eos_token", "EOS", "eos"},
                                       {"unk_token", "UNK", "unk"},   {"sep_token", "SEP", "sep"},
                                       {"pad_token", "PAD", "pad"},   {"cls_token", "CLS", "cls"},
                                       {"mask_token", "MASK", "mask"}};

Json read_if_present(const TokenizerSource& source, std::string_view name) {
  const std::string* contents = source.find(name);
  return Json::parse(contents != nullptr ? std::string_view(*contents) : "{}", source.place_of(name),
                     std::string(kBrokenTokenizerRemedy));
}

Family family_of_class(std::string_view name) {
  if (name.empty()) return Family::kUnknown;
  for (const Named& known : kClasses) {
    if (name == known.name || name == std::string(known.name) + "Fast") return known.family;
  }
  return Family::kOther;
}

Family family_of_model(std::string_view type) {
  const auto* found = std::ranges::find(kModelTypes, type, &Named::name);
  return found == std::end(kModelTypes) ? Family::kUnknown : found->family;
}

}  // namespace

std::string_view class_name_of(Family family) {
  const auto* found = std::ranges::find(kClasses, family, &Named::family);
  return found == std::end(kClasses) ? kClasses[0].name : found->name;
}

std::vector<Role> roles_of(Family family) {
  const std::string end = "<|endoftext|>";
  switch (family) {
    case Family::kBert:
      return {{"unk_token", "[UNK]"},
              {"sep_token", "[SEP]"},
              {"pad_token", "[PAD]"},
              {"cls_token", "[CLS]"},
              {"mask_token", "[MASK]"}};
    case Family::kGpt2: return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}};
    case Family::kLlama: return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
    case Family::kNeoX:
      return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}, {"pad_token", "<|padding|>"}};
    case Family::kQwen2: return {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}};
    case Family::kRoberta:
      return {{"bos_token", "<s>"},   {"eos_token", "</s>"}, {"unk_token", "<unk>"},  {"sep_token", "</s>"},
              {"pad_token", "<pad>"}, {"cls_token", "<s>"},  {"mask_token", "<mask>"}};
    default: return {};
  }
}

std::vector<Role> conventional_roles(const std::function<bool(std::string_view)>& is_token) {
  // PAD or SEP alone may well be a diagnosis.
  const bool has_bare_words = std::ranges::count_if(kConventions, is_token, &Convention::word) >= 4;
  std::vector<Role> roles;
  for (const Convention& convention : kConventions) {
    const std::string word(convention.word);
    std::vector<std::string> spellings = {"[" + word + "]", "<" + word + ">",
                                          "<" + std::string(convention.lower_case) + ">"};
    if (word == "BOS" || word == "CLS") spellings.emplace_back("<s>");
    if (word == "EOS" || word == "SEP") spellings.emplace_back("</s>");
    if (has_bare_words) spellings.push_back(word);
    const auto found = std::ranges::find_if(spellings, is_token);
    if (found != spellings.end()) roles.push_back({std::string(convention.role), *found});
  }
  return roles;
}

Json content_of(const Json& entry) { return entry.is_object() ? entry["content"] : entry; }

std::vector<int32_t> ids_in(const Json& decoder) {
  std::vector<int32_t> ids;
  for (const std::string& key : decoder ? decoder.keys() : std::vector<std::string>()) {
    int32_t id = -1;
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (id < 0 || id >= kIdLimit || std::to_string(id) != key) decoder.fail(not_an_id(json_string(shorten(key))));
    ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

Configs::Configs(const TokenizerSource& source)
    : config(read_if_present(source, "tokenizer_config.json")),
      map(read_if_present(source, "special_tokens_map.json")),
      added_tokens(read_if_present(source, "added_tokens.json")),
      stated(family_of_class(config["tokenizer_class"].string_or(""))),
      family(stated != Family::kUnknown ? stated : family_of_model(source.model_type)) {}

Json Configs::entry(std::string_view key) const {
  // A config with `added_tokens_decoder` is of the newer kind, which took over the map's job.
  const Json& preferred = config["added_tokens_decoder"] ? config : map;
  const Json& other = config["added_tokens_decoder"] ? map : config;
  return preferred[key] ? preferred[key] : other[key];
}

bool Configs::denies(std::string_view key) const { return !entry(key) && config.raw().contains(std::string(key)); }

}  // namespace trireme::tokenization
