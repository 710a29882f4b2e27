#include "data/chat/pairs.h"

#include <fmt/format.h>

#include "base/pulse.h"
#include "data/rows/row.h"

namespace trireme {

TargetSpans find_responses(jinja::Sandbox& box, const Conversation& conversation, const ChatTemplate& chat_template) {
  const std::vector<Turn>& turns = conversation.turns;
  if (!turns.back().is_target) {
    throw BadRow{fmt::format("the conversation ends with {}, to which there is no response", turns.back().name()),
                 "remove that message, or set data.chat_turns to traced"};
  }
  const Rendering rendering(chat_template.render(box, conversation.request));
  const std::string_view whole = rendering.text;
  size_t done = 0;
  const auto length_of = [&](size_t count, bool prompts, const Turn& turn) {
    ChatRequest request = conversation.request;
    request.messages = request.messages.part(0, count);
    request.add_generation_prompt = prompts;
    jinja::Sandbox scratch;
    const std::string_view text = chat_template.render(scratch, request).text();
    box.spend(scratch.steps());
    pulse::beat();
    if (text.size() >= done && whole.starts_with(text)) return done = text.size();
    throw BadRow{
        fmt::format("the chat template ({}) writes the conversation {} {} in another way when more follows, so "
                    "it cannot be cut into pairs",
                    chat_template.place(), prompts ? "before" : "through", turn.name()),
        "set data.chat_turns to traced, or use another template"};
  };

  TargetSpans found{whole, rendering.stretches};
  for (size_t i = 0; i < turns.size(); ++i) {
    if (!turns[i].is_target) continue;
    const size_t begin = length_of(i, /*prompts=*/true, turns[i]);
    const size_t end = i + 1 < turns.size() ? length_of(i + 1, /*prompts=*/false, turns[i]) : whole.size();
    found.spans.push_back({begin, end, begin, end});
  }
  if (whole.find("</think>", found.spans.back().begin) != std::string_view::npos) found.traits |= kHasReasoning;
  return found;
}

}  // namespace trireme
