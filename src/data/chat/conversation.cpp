#include "data/chat/conversation.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "data/rows/row.h"
#include "text/jinja/json.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

using jinja::Entries;
using jinja::Entry;
using jinja::Kind;
using jinja::Sandbox;
using jinja::Value;

constexpr std::string_view kMessageRemedy = R"(write each message as {"role": "user", "content": "..."})";

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string shown(Sandbox& box, const Value& value) { return printable(shorten(to_json(box, value).text())); }

// Undefined if `object` has none, or null there.
Value field(const Value& object, std::string_view key) {
  const Value* const found = object.is_dict() ? find_entry(object.entries(), key) : nullptr;
  return found != nullptr && found->kind() != Kind::kNone ? *found : Value();
}

Value read_json(Sandbox& box, std::string_view text, std::string_view what) {
  const auto parse = [&](std::string_view json) {
    return jinja::without_spaces(json).empty() ? Value::none() : from_json(box, json);
  };
  try {
    const Value value = parse(text);
    return value.is_text() ? parse(value.text()) : value;
  } catch (const jinja::Fault& fault) {
    throw BadRow{fmt::format("{} cannot be read as JSON: {}", what, fault.problem), "correct the row, or remove it"};
  }
}

// {"type": "function", "function": ...}, around what ShareGPT gives bare.
Value as_functions(Sandbox& box, const Value& list) {
  jinja::ListBuilder functions(box);
  for (const Value& item : list.items()) {
    Entries entries;
    box.push(entries, {make_text(box, "type"), make_text(box, "function")});
    box.push(entries, {make_text(box, "function"), item});
    functions.push(field(item, "function").is_defined() ? item : make_dict(box, entries));
  }
  return functions.list();
}

class MessageReader {
 public:
  MessageReader(Sandbox& box, const ChatTemplate& chat_template, size_t index, size_t number)
      : box_(box), template_(chat_template), index_(index), turn_{.number = number} {}

  const Turn& turn() const { return turn_; }

  Value read(const Value& message) {
    if (!message.is_dict()) fail("is " + shown(box_, message), kMessageRemedy);
    // As in Transformers, a key whose value is null is not there.
    for (const Entry& entry : message.entries()) {
      const std::string_view key = entry.key.text();
      const bool is_renamed = (key == "from" && !field(message, "role").is_defined()) ||
                              (key == "value" && !field(message, "content").is_defined());
      if (entry.value.kind() == Kind::kNone || (key == "tool_calls" && !entry.value.truth())) continue;
      box_.push(entries_, {is_renamed ? make_text(box_, key == "from" ? "role" : "content") : entry.key, entry.value});
    }
    read_role(field(message, "role").is_defined());
    read_calls();
    read_reasoning();
    read_content();
    const Value weight = get("weight");
    if (weight.is_defined() && (!weight.is_number() || (weight.truth() && weight.number() != 1))) {
      fail("has the weight " + shown(box_, weight), "give it 1, or 0 to leave it out of the loss");
    }
    turn_.is_target = turn_.is_assistant() && (!weight.is_defined() || weight.truth());
    return make_dict(box_, entries_);
  }

 private:
  [[noreturn]] void fail(std::string_view problem, std::string_view remedy) const {
    throw BadRow{fmt::format("{} {}", turn_.name(), problem), std::string(remedy)};
  }

  Value get(std::string_view key) { return field({Kind::kDict, &entries_}, key); }
  void set(std::string_view key, const Value& value) { set_entry(box_, entries_, make_text(box_, key), value); }

  void read_role(bool is_standard) {
    const Value given = get("role");
    if (!given.is_text()) fail("has no role", kMessageRemedy);
    std::string_view role = change_case(box_, given, jinja::Case::kLower).text();
    if (role == "human") role = "user";
    if (is_one_of(role, {"gpt", "chatgpt", "model", "bot", "bard", "bing"})) role = "assistant";
    if (!is_standard && is_one_of(role, {"observation", "function_response", "function"})) role = "tool";
    if (role == "function_call") {
      role = "assistant";
      if (template_.topics().tool_calls) turn_content_into_calls();
    }
    if (!is_one_of(role, {"system", "user", "assistant", "tool", "developer", "function", "ipython"})) {
      // Else a misspelt assistant would be left out of the loss.
      if (!template_.quotes(given.text())) {
        fail(fmt::format("has the role {}, which the template does not know", shown(box_, given)),
             "use system, user, assistant or tool");
      }
      role = given.text();
    }
    turn_.role = role;
    set("role", make_text(box_, role));
  }

  void turn_content_into_calls() {
    Value calls = get("content");
    if (calls.is_text()) calls = read_json(box_, calls.text(), "the function call in " + turn_.name());
    set("content", make_text(box_, ""));
    set("tool_calls", as_functions(box_, calls.is_list() ? calls : make_list(box_, std::span(&calls, 1))));
  }

  void read_calls() {
    const Value calls = get("tool_calls");
    if (!calls.is_defined()) return;
    const auto has_name = [](const Value& call) {
      return field(field(call, "function"), "name").is_text() || field(call, "name").is_text();
    };
    if (!turn_.is_assistant() || !calls.is_list() || !std::ranges::all_of(calls.items(), has_name)) {
      fail(
          "has the tool calls " + shown(box_, calls),
          R"(give an assistant's message a list of {"type": "function", "function": {"name": ..., "arguments": ...}})");
    }
    turn_.calls = calls.size();
    for (const Value& call : calls.items()) {
      const Value function = field(call, "function").is_dict() ? field(call, "function") : call;
      for (Entry& entry : function.object<Entries>().span()) {
        if (entry.key.text() == "name") entry.value = marked(entry.value, MessagePart::kCallName);
        if (entry.key.text() == "arguments") entry.value = marked(entry.value, MessagePart::kCallArguments);
      }
    }
  }

  // Transformers fills in the names under which templates look for it.
  void read_reasoning() {
    Value first;
    for (const std::string_view key : {"reasoning", "thinking", "reasoning_content"}) {
      if (!get(key).is_defined()) continue;
      first = marked(get(key), MessagePart::kReasoning);
      set(key, first);
    }
    if (!first.is_defined()) return;
    turn_.has_reasoning = first.truth();
    set("reasoning_content", first);
    if (!get("thinking").is_defined()) set("thinking", first);
  }

  void read_content() {
    Value content = get("content");
    if (!content.is_defined() && (turn_.calls > 0 || turn_.has_reasoning)) return;
    if (!content.is_defined()) fail("has no content", kMessageRemedy);
    const bool is_result = is_one_of(turn_.role, {"tool", "function", "ipython"});
    const auto is_text_part = [](const Value& part) { return field(part, "text").is_text(); };
    const bool has_parts = content.is_list() && std::ranges::all_of(content.items(), is_text_part) &&
                           (!is_result || (content.truth() && field(content.items()[0], "type").is_text()));
    if (has_parts && !template_.topics().text_parts) {
      jinja::TextBuilder joined(box_);
      for (const Value& part : content.items()) joined.append(field(part, "text"));
      content = joined.text();
    } else if (has_parts) {
      for (const Value& part : content.items()) {
        set_entry(box_, part.object<Entries>(), make_text(box_, "text"),
                  marked(field(part, "text"), MessagePart::kContent));
      }
      return;
    } else if (content.is_number() && !is_result) {
      content = to_json(box_, content);
    }
    if (!content.is_text() && !is_result) {
      fail("has the content " + shown(box_, content), "give it text; images and sounds cannot be trained on");
    }
    turn_.has_words = content.is_text() && !jinja::without_spaces(content.text()).empty();
    set("content", marked(content, MessagePart::kContent));
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON, which the sandbox bounds.
  Value marked(const Value& value, MessagePart part) {
    if (value.is_text()) {
      return make_text(box_, value.text(), static_cast<jinja::Origin>(index_) * kMessageParts + static_cast<int>(part));
    }
    if (value.is_list()) {
      for (Value& item : value.object<jinja::ListStore>().items.span()) item = marked(item, part);
    } else if (value.is_dict()) {
      for (Entry& entry : value.object<Entries>().span()) entry = {marked(entry.key, part), marked(entry.value, part)};
    }
    return value;
  }

  Sandbox& box_;
  const ChatTemplate& template_;
  size_t index_;
  Turn turn_;
  Entries entries_;
};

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
  Entries entries;
  box.push(entries, {make_text(box, "role"), make_text(box, "system")});
  box.push(entries, {make_text(box, "content"), content});
  return make_dict(box, entries);
}

}  // namespace

std::string Turn::name() const {
  if (number == 0) return "the system message";
  return role.empty() ? fmt::format("message {}", number) : fmt::format("message {} ({})", number, printable(role));
}

Value read_tools(Sandbox& box, const ChatRow& row) {
  const Value tools = read_json(box, row.tools, "the tools");
  if (!tools.truth()) return Value::none();
  if (!tools.is_list() || !std::ranges::all_of(tools.items(), &Value::is_dict)) {
    throw BadRow{"the tools are " + shown(box, tools), "give a list of JSON schemas"};
  }
  return tools;
}

Conversation read_conversation(Sandbox& box, const ChatRow& row, const Value& tools,
                               const ChatTemplate& chat_template) {
  const Value given = read_json(box, row.messages, "the conversation");
  if (!given.is_list() || !given.truth()) {
    throw BadRow{fmt::format("the conversation is {}, not a list of messages", shown(box, given)),
                 std::string(kMessageRemedy)};
  }
  Conversation conversation;
  jinja::ListBuilder messages(box);
  const auto add = [&](const Value& message, size_t number) {
    MessageReader reader(box, chat_template, messages.size(), number);
    messages.push(reader.read(message));
    conversation.turns.push_back(reader.turn());
  };
  if (const Value system = system_message(box, row, given.items().front()); system.is_defined()) add(system, 0);
  for (size_t i = 0; i < given.size(); ++i) add(given.items()[i], i + 1);

  const bool is_sharegpt = !field(given.items().front(), "role").is_defined();
  conversation.request = {.messages = messages.list(),
                          .tools = is_sharegpt && tools.truth() ? as_functions(box, tools) : tools};
  if (const Value variables = read_json(box, row.variables, "chat_template_kwargs"); variables.truth()) {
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
