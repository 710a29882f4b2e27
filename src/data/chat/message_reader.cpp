#include "data/chat/message_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/wording.h"
#include "data/chat/row_values.h"
#include "data/rows/row.h"
#include "text/jinja/json.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

using namespace std::string_view_literals;
using jinja::Entries;
using jinja::Entry;
using jinja::Kind;
using jinja::Value;

constexpr std::array kReasoningKeys = {"reasoning"sv, "thinking"sv, "reasoning_content"sv};
// Each is 1 or true for a turn to learn, and 0 or false for one not to.
constexpr std::array kLossKeys = {"weight"sv, "loss_weight"sv, "loss_mask"sv, "train"sv};

bool is_flag(const Value& value) { return value.is_number() && (value.number() == 0 || value.number() == 1); }
bool is_blank(const Value& value) {
  return value.is_text() ? jinja::without_spaces(value.text()).empty() : !value.truth();
}

// Some trainers write a text part as {"type": "text", "value": ...}, or with "content".
Value with_text_key(jinja::Sandbox& box, const Value& part) {
  const Value type = field(part, "type");
  if (field(part, "text").is_defined() || !type.is_text() || type.text() != "text") return part;
  const Value text = field(part, "value").is_defined() ? field(part, "value") : field(part, "content");
  return text.is_text() ? with_fields(box, part, {{"text", text}}) : part;
}

}  // namespace

Value MessageReader::read(const Value& message, std::vector<std::string>& unread) {
  if (!message.is_dict()) fail("is " + shown(box_, message), kMessageRemedy);
  take_entries(message);
  read_role(field(message, "role").is_defined());
  read_calls();
  read_reasoning();
  read_content();
  turn_.is_target = is_learnt();
  const Value read = make_dict(box_, entries_);
  check_unread(read, unread);
  for (const Value& part : parts_) check_unread(part, unread);
  return read;
}

void MessageReader::fail(std::string_view problem, std::string_view remedy) const {
  throw BadRow{fmt::format("{} {}", turn_.name(), problem), std::string(remedy)};
}

Value MessageReader::get(std::string_view key) { return field({Kind::kDict, &entries_}, key); }

void MessageReader::set(std::string_view key, const Value& value) {
  set_entry(box_, entries_, make_text(box_, key), value);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON, which the sandbox bounds.
Value MessageReader::marked(const Value& value, MessagePart part) {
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

// A table gives each message the keys of all, so one whose value is null is not there.
void MessageReader::take_entries(const Value& message) {
  bool may_lack_content = false;
  for (const Entry& entry : message.entries()) {
    const std::string_view key = entry.key.text();
    if (entry.value.kind() == Kind::kNone || (key == "tool_calls" && !entry.value.truth())) continue;
    if (options_.ignored.has(key) ||
        (options_.ignored.has("reasoning") && std::ranges::count(kReasoningKeys, key) > 0)) {
      may_lack_content |=
          is_one_of(key, {"tool_calls", "function_call"}) || std::ranges::count(kReasoningKeys, key) > 0;
      continue;
    }
    const bool is_renamed = (key == "from" && !field(message, "role").is_defined()) ||
                            (key == "value" && !field(message, "content").is_defined());
    box_.push(entries_, {is_renamed ? make_text(box_, key == "from" ? "role" : "content") : entry.key, entry.value});
  }
  if (may_lack_content && !get("content").is_defined()) set("content", make_text(box_, ""));
}

void MessageReader::read_role(bool is_standard) {
  const Value given = get("role");
  if (!given.is_text()) fail("has no role", kMessageRemedy);
  std::string_view role = change_case(box_, given, jinja::Case::kLower).text();
  if (role == "human") role = "user";
  if (is_one_of(role, {"gpt", "chatgpt", "model", "bot", "bard", "bing"})) role = "assistant";
  if (!is_standard && is_one_of(role, {"observation", "function_response", "function"})) role = "tool";
  if (role == "function" && !form_.takes_function_role) role = "tool";
  if (role == "function_call") {
    role = "assistant";
    if (template_.topics().tool_calls) {
      const Value calls = get("content");
      set("content", make_text(box_, ""));
      turn_into_calls(calls);
    }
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

// `calls` is a bare call, a list of them, or the JSON of either.
void MessageReader::turn_into_calls(Value calls) {
  if (calls.is_text()) calls = read_json(box_, calls.text(), "the function call in " + turn_.name(), options_.since(2));
  set("tool_calls", as_functions(box_, calls.is_list() ? calls : make_list(box_, std::span(&calls, 1))));
}

void MessageReader::read_calls() {
  // This is OpenAI's older form. A template that knows only that form gets it as it is.
  const bool takes_older_form = template_.reads("function_call") && !template_.topics().tool_calls;
  if (const Value call = get("function_call"); call.truth() && !options_.ignored.extras && !takes_older_form) {
    if (get("tool_calls").is_defined())
      fail("has both function_call and tool_calls", "keep one of them, or set data.ignore=[function_call]");
    turn_into_calls(call);
    turn_.calls_key = "function_call";
  }
  const Value calls = get("tool_calls");
  if (!calls.is_defined()) return;
  const auto has_name = [](const Value& call) {
    return field(field(call, "function"), "name").is_text() || field(call, "name").is_text();
  };
  if (!turn_.is_assistant() || !calls.is_list() || !std::ranges::all_of(calls.items(), has_name)) {
    fail("has the tool calls " + shown(box_, calls),
         R"(give an assistant's message a list of {"type": "function", "function": {"name": ..., "arguments": ...}})");
  }
  for (const Value& call : calls.items()) {
    const Value name = field(function_of(call), "name");
    turn_.calls.push_back(name.is_text() ? name.text() : field(call, "name").text());
    for (Entry& entry : function_of(call).object<Entries>().span()) {
      if (entry.key.text() == "name") entry.value = marked(entry.value, MessagePart::kCallName);
      if (entry.key.text() == "arguments")
        entry.value = marked(in_expected_form(entry.value), MessagePart::kCallArguments);
    }
  }
}

Value MessageReader::in_expected_form(const Value& arguments) {
  if (options_.ignored.extras) return arguments;  // as other trainers pass them on
  if (arguments.is_dict() && !form_.takes_objects) return to_json(box_, arguments);
  if (!arguments.is_text() || form_.takes_texts) return arguments;
  try {
    const Value object = read_json(box_, arguments.text(), "the arguments of a call in " + turn_.name(), true);
    return object.kind() == Kind::kNone ? make_dict(box_, {}) : object;
  } catch (const BadRow& bad) {
    throw BadRow{bad.problem,
                 bad.remedy + "; or set data.ignore=extras to give the template all arguments as they are"};
  }
}

// Transformers fills in the names under which templates look for it.
void MessageReader::read_reasoning() {
  Value first;
  for (const std::string_view key : kReasoningKeys) {
    if (!get(key).is_defined()) continue;
    first = marked(get(key), MessagePart::kReasoning);
    set(key, first);
  }
  if (!first.is_defined()) return;
  turn_.has_reasoning = !is_blank(first);
  set("reasoning_content", first);
  if (!get("thinking").is_defined()) set("thinking", first);
}

void MessageReader::read_content() {
  Value content = get("content");
  const bool is_empty = content.is_text() && !content.truth();
  if (!turn_.calls.empty() && (!content.is_defined() || (is_empty && !form_.takes_empty_content)))
    return fill_in_no_content();
  if (!content.is_defined() &&
      (get("reasoning_content").truth() || (get("function_call").truth() && !options_.ignored.extras)))
    return;
  if (!content.is_defined()) fail("has no content", kMessageRemedy);

  const bool is_result = is_one_of(turn_.role, {"tool", "function", "ipython"});
  if (content.is_list() && (!is_result || (content.truth() && field(content.items()[0], "type").is_text()))) {
    content = read_parts(content);
    if (content.is_list() && parts_.size() == content.size()) return set("content", content);
  } else if (content.is_number() && !is_result) {
    content = to_json(box_, content);
  }
  if (!content.is_text() && !is_result) {
    fail("has the content " + shown(box_, content), "give it text; images and sounds cannot be trained on");
  }
  if (content.is_text() && turn_.is_assistant() && options_.ignored.has("reasoning"))
    content = make_text(box_, split_reasoning(content.text()).answer);
  if (content.is_text()) turn_.text = content.text();
  set("content", marked(content, MessagePart::kContent));
}

void MessageReader::fill_in_no_content() {
  using enum CallForm::NoContent;
  const auto is_content = [](const Entry& entry) { return entry.key.text() == "content"; };
  entries_.size = std::remove_if(entries_.data, entries_.data + entries_.size, is_content) - entries_.data;
  if (form_.no_content == kEmpty) set("content", marked(make_text(box_, ""), MessagePart::kContent));
  if (form_.no_content == kNull) set("content", Value::none());
}

// Text parts are joined for a template that takes none. A list of anything else comes back as it is.
Value MessageReader::read_parts(const Value& parts) {
  jinja::ListBuilder texts(box_);
  jinja::TextBuilder joined(box_);
  for (const Value& given : parts.items()) {
    const Value part = options_.since(2) ? with_text_key(box_, given) : given;
    if (!field(part, "text").is_text()) return parts;
    joined.append(field(part, "text"));
    texts.push(with_fields(box_, part, {{"text", marked(field(part, "text"), MessagePart::kContent)}}));
  }
  parts_.assign(texts.items().begin(), texts.items().end());
  turn_.text = joined.text().text();
  const bool loses_reasoning = options_.ignored.has("reasoning") && !split_reasoning(turn_.text).reasoning.empty();
  return template_.topics().text_parts && !loses_reasoning ? texts.list() : joined.text();
}

bool MessageReader::is_learnt() {
  bool is_learnt = turn_.is_assistant();
  for (const std::string_view key : kLossKeys) {
    const Value mark = get(key);
    if (!mark.is_defined() || (key != "weight" && (options_.ignored.extras || !turn_.is_assistant()))) continue;
    if (!is_flag(mark)) {
      fail(fmt::format("has the {} {}", key, shown(box_, mark)),
           fmt::format("give it 1, or 0 to leave it out of the loss; or set data.ignore=[{}]", key));
    }
    is_learnt = is_learnt && mark.truth();
  }
  return is_learnt;
}

// `object` is the message or one of its parts. Trainers have many names for a turn's mask, and some mean the opposite.
void MessageReader::check_unread(const Value& object, std::vector<std::string>& unread) const {
  const bool is_message = field(object, "role").is_defined();
  for (const Entry& entry : object.entries()) {
    const std::string_view key = entry.key.text();
    const bool is_loss_key =
        is_message && std::ranges::count(kLossKeys, key) > 0 &&
        (key == "weight" || (!options_.ignored.extras && (turn_.is_assistant() || !entry.value.truth())));
    if (is_one_of(key, {"role", "content", "tool_calls", "type", "text", "value", turn_.calls_key}) || is_loss_key ||
        std::ranges::count(kReasoningKeys, key) > 0 || entry.value.kind() == Kind::kNone || options_.ignored.has(key) ||
        template_.reads(key))
      continue;
    if (turn_.is_assistant() && is_flag(entry.value) && !options_.ignored.extras) {
      fail(fmt::format("has '{}': {}, which nothing reads, and which may say whether to learn the turn",
                       printable(shorten(key)), shown(box_, entry.value)),
           fmt::format("mark turns with 'weight', 1 or 0; or set data.ignore=[{}] to learn them all",
                       printable(shorten(key))));
    }
    unread.push_back(shorten(key));
  }
}

}  // namespace trireme
