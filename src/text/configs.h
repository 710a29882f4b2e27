#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer_source.h"

namespace trireme::tokenization {

// Transformers' tokenizer classes. Each implies its special tokens, and what a bare vocabulary leaves unsaid.
enum class Family {
  kUnknown,
  kGeneric,  // PreTrainedTokenizerFast, which implies nothing
  kOther,
  kBert,
  kGpt2,
  kLlama,
  kNeoX,
  kQwen2,
  kRoberta,
};

struct Role {
  std::string name;  // "eos_token"
  std::string text;
};

// The roles that every class has, in the order in which Transformers gives them new ids.
inline constexpr std::string_view kStandardRoles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                      "pad_token", "cls_token", "mask_token"};

std::string_view class_name_of(Family family);
std::vector<Role> roles_of(Family family);

// The roles of the tokens that are spelled as special ones usually are: [MASK], <mask> and so on.
std::vector<Role> conventional_roles(const std::function<bool(std::string_view)>& is_token);

// The text of a token, which a config gives as a string or as an object with its flags.
Json content_of(const Json& entry);

// The keys of `added_tokens_decoder`, which may be missing, in rising order.
std::vector<int32_t> ids_in(const Json& decoder);

// The small files beside a vocabulary. One that is absent is an empty object.
struct Configs {
  explicit Configs(const TokenizerSource& source);

  // A role's token, or a list of them, from whichever file Transformers would take it.
  Json entry(std::string_view key) const;
  // Whether a file says that there is no such token.
  bool denies(std::string_view key) const;

  Json config;        // tokenizer_config.json
  Json map;           // special_tokens_map.json
  Json added_tokens;  // added_tokens.json
  Family stated;      // by tokenizer_class
  Family family;      // by that, or else by the model's type
};

}  // namespace trireme::tokenization
