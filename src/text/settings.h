#pragma once

// Reading the settings of a tokenizer.json.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trireme::tokenization {

inline constexpr std::string_view kBrokenTokenizerRemedy =
    "download the file again, or write it anew with save_pretrained() in Transformers";

// Tables are indexed by id, so one wild id must not be able to ask for gigabytes.
inline constexpr int64_t kIdLimit = int64_t{1} << 24;

// Whose results to give, in the corners where two libraries read the same settings differently.
enum class Library { kTokenizers, kSentencePiece };

// The string `name`, which is one of `supported`. Any other is refused by name, as a `kind` ("normalizer").
const std::string& supported_name(const Json& name, std::string_view kind,
                                  std::initializer_list<std::string_view> supported);

// Refuses what would change the result in a way that is not implemented.
[[noreturn]] void refuse_setting(const Json& setting, std::string_view problem);
[[noreturn]] void refuse_setting(std::string_view place, std::string_view problem);

// The steps of `component` in order: none if it is null, and those under `list_key` if it is a Sequence.
std::vector<Json> steps_of(const Json& component, std::string_view list_key);

bool has_step(const Json& component, std::string_view list_key, std::string_view type);

// The items of a list that may be missing.
std::vector<Json> items_of(const Json& list);

std::string not_an_id(std::string_view found);
int32_t read_token_id(const Json& id);
const std::string& read_character(const Json& character);

}  // namespace trireme::tokenization
