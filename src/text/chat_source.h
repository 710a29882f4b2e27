#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/chat_date.h"
#include "text/tokenizer_source.h"

namespace trireme {

// Whether the text has a tag or an expression in it.
bool is_jinja(std::string_view text);

// A chat template, read but not yet parsed.
struct ChatSource {
  // Where Transformers saves the template for tools, beside a chat_template.jinja.
  static constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";

  struct Variant {
    std::string text;
    std::string place;  // for messages
  };

  // The first that there is of chat_template.jinja, tokenizer_config.json (a text, or a list of named ones) and
  // chat_template.json.
  static std::optional<ChatSource> find(const TokenizerSource& tokenizer);
  // A Jinja file, a JSON file with the key `chat_template`, or a model's folder.
  static ChatSource read(const fs::path& path);
  // The first that there is of `own`, the tokenizer's and `fallback`, with `prelude` before it. Each of the two is
  // empty, a name such as "chatml", a path to `read`, or the Jinja itself.
  static std::optional<ChatSource> choose(const fs::path& own, const TokenizerSource& tokenizer,
                                          const fs::path& fallback, const std::string& prelude);

  // Whether the template may ask for the date.
  bool reads_date() const;
  // Changes with the text, and with the date if the template reads it.
  uint64_t fingerprint(ChatDate date) const;

  Variant usual;
  std::optional<Variant> for_tools;  // the one named "tool_use", for conversations with tools
};

}  // namespace trireme
