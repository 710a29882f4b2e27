#include "data/chat/template_drops.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "data/chat/row_values.h"
#include "data/chat/turn_frame.h"
#include "data/rows/row.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

using jinja::Value;

// How much of one message is in the rendering.
struct Written {
  size_t content_bytes = 0;
  size_t reasoning_bytes = 0;
  size_t call_names = 0;
};

std::vector<Written> count_written(size_t messages, std::span<const jinja::Stretch> stretches) {
  std::vector<Written> all(messages);
  for (const jinja::Stretch& stretch : stretches) {
    Written& written = all[message_of(stretch)];
    if (part_of(stretch) == MessagePart::kContent) written.content_bytes += stretch.end - stretch.begin;
    if (part_of(stretch) == MessagePart::kReasoning) written.reasoning_bytes += stretch.end - stretch.begin;
    if (part_of(stretch) == MessagePart::kCallName) ++written.call_names;
  }
  return all;
}

// A template that keeps reasoning within the content may still write its own tags and spaces.
bool loses_reasoning(const Turn& turn, const Written& written) {
  if (turn.has_reasoning && written.reasoning_bytes == 0) return true;
  const Reasoned parts = split_reasoning(turn.text);
  return !parts.reasoning.empty() &&
         written.content_bytes < parts.reasoning.size() + jinja::without_spaces(parts.answer).size();
}

// The names of the row's tools that the template does not write. A rendering of its own gives each name an origin.
std::vector<std::string_view> tools_left_out(jinja::Sandbox& box, ChatRequest request,
                                             const ChatTemplate& chat_template) {
  const auto first_origin = static_cast<jinja::Origin>(request.messages.size()) * kMessageParts;
  std::vector<std::string_view> names;
  jinja::ListBuilder tools(box);
  for (Value tool : request.tools.items()) {
    if (const Value name = field(function_of(tool), "name"); name.is_text() && name.truth()) {
      const Value marked = make_text(box, name.text(), first_origin + static_cast<jinja::Origin>(names.size()));
      const Value function = with_fields(box, function_of(tool), {{"name", marked}});
      tool = field(tool, "function").is_dict() ? with_fields(box, tool, {{"function", function}}) : function;
      names.push_back(name.text());
    }
    tools.push(tool);
  }
  request.tools = tools.list();
  const Rendering rendering(chat_template.render(box, request));
  for (const jinja::Stretch& stretch : rendering.stretches) {
    if (stretch.origin >= first_origin) names[stretch.origin - first_origin] = {};
  }
  std::erase(names, std::string_view());
  return names;
}

// A call may also be written out in the content, as JSON.
bool learns_to_call(const Turn& turn, std::string_view tool) {
  return turn.is_target && (std::ranges::count(turn.calls, tool) > 0 ||
                            turn.text.find(fmt::format("\"{}\"", tool)) != std::string_view::npos);
}

}  // namespace

std::vector<std::string> find_template_drops(jinja::Sandbox& box, const Conversation& conversation,
                                             const ChatTemplate& chat_template, std::span<const jinja::Stretch> written,
                                             bool allows_all) {
  const std::vector<Turn>& turns = conversation.turns;
  std::vector<std::string> drops;
  const auto count = [&](std::string what) {
    if (std::ranges::count(drops, what) == 0) drops.push_back(std::move(what));
  };

  const std::vector<Written> amounts = count_written(turns.size(), written);
  const auto last_answer = std::find_if(turns.rbegin(), turns.rend(), [](const Turn& turn) { return turn.is_target; });
  for (size_t i = 0; i < turns.size(); ++i) {
    const Turn& turn = turns[i];
    if (amounts[i].content_bytes == 0 && !jinja::without_spaces(split_reasoning(turn.text).answer).empty())
      count(fmt::format("the text of {} messages", turn.role));
    if (amounts[i].call_names < turn.calls.size()) count("tool calls");
    if (!turn.is_assistant() || !loses_reasoning(turn, amounts[i])) continue;
    const bool is_last_answer = last_answer != turns.rend() && &turn == &*last_answer;
    if (is_last_answer && !allows_all) {
      throw BadRow{
          fmt::format("the chat template ({}) leaves out the reasoning of {}, the last answer", chat_template.place(),
                      turn.name()),
          "set data.chat_template to one that writes it, or data.ignore=[reasoning] to learn the answers alone"};
    }
    count(is_last_answer ? "the last answer's reasoning" : "the reasoning of earlier answers");
  }

  if (!conversation.request.tools.truth()) return drops;
  for (const std::string_view tool : tools_left_out(box, conversation.request, chat_template)) {
    count("the definitions of tools");
    const auto caller = std::ranges::find_if(turns, [&](const Turn& turn) { return learns_to_call(turn, tool); });
    if (caller == turns.end() || allows_all) continue;
    throw BadRow{fmt::format("the chat template ({}) leaves out the definition of the tool '{}', which {} calls",
                             chat_template.place(), printable(shorten(tool)), caller->name()),
                 "set data.chat_template to one that writes tools, or data.ignore=[tools] to learn calls without them"};
  }
  return drops;
}

}  // namespace trireme
