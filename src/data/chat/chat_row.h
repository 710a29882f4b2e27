#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace trireme {

// The columns of a row that is a conversation. All but `system` are JSON text, and all but `messages` may be empty.
// A JSON string that holds the JSON, as tables store it, will do too.
struct ChatRow {
  std::string messages;         // [{role, content, ...}], or ShareGPT's [{from, value}]
  std::string tools;            // a list of JSON schemas
  std::string variables;        // an object of further variables for the template: the column chat_template_kwargs
  std::string system;           // a system message to put first
  size_t given = 0;             // the first so many messages are a prompt, and none of them is a target
  bool has_bare_tools = false;  // each lacks its {"type": "function", "function": ...}, as in any ShareGPT row
};

// What a set's samples teach, which decides how `generate` prompts the model. A set has the traits of all its rows.
enum ChatTrait : uint32_t {
  kHasChats = 1,
  kHasReasoning = 2,   // a target turn holds reasoning
  kSkipsThinking = 4,  // a target turn follows the prompt that the template writes for enable_thinking=false
  // The format of the set's pairs was left to the model and its template.
  kHasRawPairs = 8,
  kHasChatPairs = 16,
};

}  // namespace trireme
