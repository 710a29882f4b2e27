#pragma once

#include "data/chat/target_spans.h"

namespace trireme {

// Renders the conversation up to each target turn, and then through it. What the second adds to the first is that
// turn's response, and all between two responses is a prompt. Throws BadRow if a rendering does not start with the one
// before, and InputError where the template fails.
TargetSpans find_responses(jinja::Sandbox& box, const Conversation& conversation, const ChatTemplate& chat_template);

}  // namespace trireme
