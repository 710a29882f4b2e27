#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/chat/conversation.h"

namespace trireme {

// What the template left out of a conversation, each kind once, as "the text of system messages". `written` is the
// messages' text in its rendering. Unless `allows_all`, it throws BadRow where a target would lose its sense: for the
// last answer's reasoning, and for the definition of a tool that a target calls.
std::vector<std::string> find_template_drops(jinja::Sandbox& box, const Conversation& conversation,
                                             const ChatTemplate& chat_template, std::span<const jinja::Stretch> written,
                                             bool allows_all);

}  // namespace trireme
