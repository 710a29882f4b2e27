#include "data/chat/conversation.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "data/chat/message_reader.h"
#include "data/chat/row_values.h"
#include "data/rows/row.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

using jinja::Entries;
using jinja::Entry;
using jinja::Kind;
using jinja::Sandbox;
using jinja::Value;

// The `system` column as a message; undefined if it adds nothing.
Value system_message(Sandbox& box, const ChatRow& row, const Value& first) {
  if (row.system.empty()) return {};
  if (utf8::valid_length(row.system) < row.system.size()) {
    throw BadRow{"the system message is not valid UTF-8", "convert it to UTF-8"};
  }
  const Value content = make_text(box, row.system);
  if (equal(box, content, field(first, "content")) || equal(box, content, field(first, "value"))) return {};
  if (const Value role = make_text(box, "system");
      equal(box, role, field(first, "role")) || equal(box, role, field(first, "from"))) {
    throw BadRow{"the system column and the first message give two different system messages", "keep one of them"};
  }
  return with_fields(box, {}, {{"role", make_text(box, "system")}, {"content", content}});
}

}  // namespace

std::string Turn::name() const {
  if (number == 0) return "the system message";
  return role.empty() ? fmt::format("message {}", number) : fmt::format("message {} ({})", number, printable(role));
}

Reasoned split_reasoning(std::string_view text) {
  constexpr std::string_view kOpening = "<think>";
  constexpr std::string_view kClosing = "</think>";
  const size_t end = text.find(kClosing);
  if (end == std::string_view::npos) return {.answer = text};
  const size_t opening = text.rfind(kOpening, end);
  const size_t begin = opening == std::string_view::npos ? 0 : opening + kOpening.size();
  return {jinja::without_spaces(text.substr(begin, end - begin)),
          jinja::without_spaces(text.substr(end + kClosing.size()), jinja::Side::kLeft)};
}

Value read_tools(Sandbox& box, const ChatRow& row, const ReadOptions& options) {
  const Value tools = read_json(box, row.tools, "the tools", options.since(2));
  if (!tools.truth()) return Value::none();
  if (!tools.is_list() || !std::ranges::all_of(tools.items(), &Value::is_dict)) {
    throw BadRow{"the tools are " + shown(box, tools), "give a list of JSON schemas"};
  }
  return tools;
}

Conversation read_conversation(Sandbox& box, const ChatRow& row, const Value& tools, const ChatTemplate& chat_template,
                               const CallForm& form, const ReadOptions& options) {
  const Value given = read_json(box, row.messages, "the conversation", options.since(2));
  if (!given.is_list() || !given.truth()) {
    throw BadRow{fmt::format("the conversation is {}, not a list of messages", shown(box, given)),
                 std::string(kMessageRemedy)};
  }
  Conversation conversation;
  jinja::ListBuilder messages(box);
  const auto add = [&](const Value& message, size_t number) {
    MessageReader reader(box, chat_template, form, options, messages.size(), number);
    messages.push(reader.read(message, conversation.unread));
    conversation.turns.push_back(reader.turn());
    conversation.turns.back().is_target &= number > row.given;
  };
  if (const Value system = system_message(box, row, given.items().front()); system.is_defined()) add(system, 0);
  for (size_t i = 0; i < given.size(); ++i) add(given.items()[i], i + 1);

  const bool has_bare_tools = row.has_bare_tools || !field(given.items().front(), "role").is_defined();
  conversation.request = {.messages = messages.list(),
                          .tools = has_bare_tools && tools.truth() ? as_functions(box, tools) : tools};
  if (const Value variables = read_json(box, row.variables, "chat_template_kwargs", options.since(2));
      variables.truth()) {
    if (!variables.is_dict()) throw BadRow{"chat_template_kwargs is " + shown(box, variables), "give an object"};
    Entries kept;
    for (const Entry& entry : variables.entries()) {
      if (entry.value.kind() != Kind::kNone) box.push(kept, entry);
    }
    conversation.request.variables = kept.span();
  }
  return conversation;
}

}  // namespace trireme
