#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/chat/call_form.h"
#include "data/chat/chat_row.h"
#include "data/read_options.h"
#include "text/chat_template.h"

namespace trireme {

// The texts of a message carry an origin that names the message and the part, by which they are found in the output.
enum class MessagePart { kContent, kReasoning, kCallName, kCallArguments, kCount };

inline constexpr auto kMessageParts = static_cast<jinja::Origin>(MessagePart::kCount);
inline size_t message_of(const jinja::Stretch& stretch) { return stretch.origin / kMessageParts; }
inline MessagePart part_of(const jinja::Stretch& stretch) {
  return static_cast<MessagePart>(stretch.origin % kMessageParts);
}

struct Turn {
  size_t number = 0;  // in the row, from 1; 0 for the `system` column
  std::string_view role;
  bool is_target = false;
  std::string_view text;                // its content, if that is text
  bool has_reasoning = false;           // beside its content
  std::vector<std::string_view> calls;  // the tools' names
  std::string_view calls_key = "tool_calls";

  bool is_assistant() const { return role == "assistant"; }
  std::string name() const;  // "message 3 (user)"
};

// A text that may start with <think>...</think>, without those tags and the spaces around them.
struct Reasoned {
  std::string_view reasoning;
  std::string_view answer;
};
Reasoned split_reasoning(std::string_view text);

// A row in the form that templates expect, whatever form it came in.
struct Conversation {
  ChatRequest request;
  std::vector<Turn> turns;          // one for each message
  std::vector<std::string> unread;  // keys of messages that neither Trireme nor the template reads
};

// None for a row without tools. Both throw BadRow, or jinja::Fault for a row beyond the sandbox's limits.
jinja::Value read_tools(jinja::Sandbox& box, const ChatRow& row, const ReadOptions& options = {});
Conversation read_conversation(jinja::Sandbox& box, const ChatRow& row, const jinja::Value& tools,
                               const ChatTemplate& chat_template, const CallForm& form = {},
                               const ReadOptions& options = {});

}  // namespace trireme
