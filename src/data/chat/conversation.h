#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/chat/chat_row.h"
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
  bool has_words = false;
  bool has_reasoning = false;
  size_t calls = 0;

  bool is_assistant() const { return role == "assistant"; }
  std::string name() const;  // "message 3 (user)"
};

// A row in the form that templates expect, whatever form it came in.
struct Conversation {
  ChatRequest request;
  std::vector<Turn> turns;  // one for each message
};

// None for a row without tools. Both throw BadRow, or jinja::Fault for a row beyond the sandbox's limits.
jinja::Value read_tools(jinja::Sandbox& box, const ChatRow& row);
Conversation read_conversation(jinja::Sandbox& box, const ChatRow& row, const jinja::Value& tools,
                               const ChatTemplate& chat_template);

}  // namespace trireme
