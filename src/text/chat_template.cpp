#include "text/chat_template.h"

#include <fmt/format.h>

#include <cctype>

namespace trireme {

using jinja::Value;

ChatTemplate::ChatTemplate(const ChatSource::Variant& source, std::span<const NamedToken> tokens, ChatDate date)
    : source_(source),
      template_(source.text, source.place),
      topics_{.tools = mentions("tools"),
              .tool_calls = mentions("tool_calls"),
              .text_parts = quotes("text") || mentions(".text"),
              .thinking = mentions("enable_thinking"),
              .token_marks = mentions("token_break") || mentions("token_seam")},
      date_(date) {
  constants_.push(defaults_, {make_text(constants_, "documents"), Value::none()});
  for (const NamedToken& token : tokens) {
    constants_.push(defaults_, {make_text(constants_, token.role), make_text(constants_, token.text)});
  }
}

Value ChatTemplate::render(jinja::Sandbox& box, const ChatRequest& request) const {
  jinja::Entries variables;
  const auto set = [&](std::string_view name, const Value& value) {
    box.push(variables, {make_text(box, name), value});
  };
  set("messages", request.messages);
  set("tools", request.tools);
  set("add_generation_prompt", Value::boolean(request.add_generation_prompt));
  if (topics_.token_marks) {
    set("token_break", make_text(box, "", request.token_break));
    set("token_seam", make_text(box, "", request.token_seam));
  }
  box.append(variables, request.variables);
  if (request.without_thinking) set("enable_thinking", Value::boolean(false));
  box.append<jinja::Entry>(variables, defaults_.span());
  return template_.render(box, {.variables = variables.span(), .today = date_, .generated = request.generated});
}

bool ChatTemplate::quotes(std::string_view word) const {
  return mentions(fmt::format("'{}'", word)) || mentions(fmt::format("\"{}\"", word));
}

bool ChatTemplate::reads(std::string_view key) const {
  const std::string attribute = fmt::format(".{}", key);
  for (size_t at = source_.text.find(attribute); at != std::string::npos; at = source_.text.find(attribute, at + 1)) {
    const char next = source_.text[at + attribute.size()];
    if (std::isalnum(static_cast<unsigned char>(next)) == 0 && next != '_') return true;
  }
  return quotes(key);
}

}  // namespace trireme
