#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/chat/conversation.h"
#include "data/chat/turn_frame.h"

namespace trireme {

// The bytes of a rendering that the assistant produces in one turn.
struct TurnSpan {
  size_t begin;
  size_t end;
  // Other messages' text ends at or before `floor`, and starts again at `ceiling`.
  size_t floor;
  size_t ceiling;
};

struct TargetSpans {
  std::string_view text;                // the rendering
  std::vector<jinja::Stretch> written;  // the messages' text in it
  std::vector<TurnSpan> spans;
  uint32_t traits = kHasChats;
};

// `topic` is the same for all warnings of one kind.
using OnChatWarning = std::function<void(std::string_view topic, const std::string& message)>;

// Renders the conversation, and finds the target turns by the origins of the output's bytes, never by searching for a
// message's text. A turn runs from the end of its generation prompt through its end token; if the template has
// {% generation %} blocks, those are the turns. With `allows_late_content`, a turn's text may follow the results of its
// calls. Throws BadRow where a turn cannot be told exactly, and InputError where the template fails.
TargetSpans find_target_spans(jinja::Sandbox& box, const Conversation& conversation, const ChatTemplate& chat_template,
                              const TurnFrame& frame, bool allows_late_content, const OnChatWarning& warn);

}  // namespace trireme
