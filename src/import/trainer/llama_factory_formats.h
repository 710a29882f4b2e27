#pragma once

// What LLaMA-Factory does to a row, as Jinja.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trireme::import::trainer {

// For data.template.row: makes messages of a row that `info`, an entry of dataset_info.json, describes. With
// `as_text` it makes a text to pretrain on. Throws an InputError for a kind of data that cannot be trained on here.
std::string row_template(const Json& info, bool as_text);

struct Prompting {
  std::optional<std::string> default_system;  // in place of the template's own
  bool trains_on_prompts = false;
  bool trains_on_history = true;
};

std::vector<std::string> template_names();
// For data.chat_template. Nothing if `name` is not one of those.
std::optional<std::string> chat_template(std::string_view name, const Prompting& prompting);
// The token that ends a text under this template; empty for the tokenizer's EOS.
std::string_view end_of_text(std::string_view name);

}  // namespace trireme::import::trainer
