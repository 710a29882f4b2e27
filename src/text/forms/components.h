#pragma once

// The parts of a tokenizer.json that Transformers' classes build for themselves. A model here has no tables.

#include <nlohmann/json.hpp>
#include <string_view>

#include "text/configs.h"

namespace trireme::tokenization {

nlohmann::json bert_components(const Configs& configs, bool lowercases_by_default);
// Of GPT-2, RoBERTa, GPT-NeoX or Qwen2.
nlohmann::json byte_level_components(Family family, const Configs& configs);
nlohmann::json llama3_components();

nlohmann::json split_at_regex(std::string_view regex);
// An entry of added_tokens.
nlohmann::json special_token(std::string_view content, int64_t id);

}  // namespace trireme::tokenization
