#include "data/chat/call_form.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"
#include "text/jinja/json.h"

namespace trireme {
namespace {

using enum CallForm::NoContent;

constexpr std::string_view kTools = R"([{"type": "function", "function": {"name": "wait", "description": "Waits.",
    "parameters": {"type": "object", "required": [], "properties": {"until": {"type": "string", "description": "When."}}}}}])";
constexpr std::string_view kObject = R"({"until": "daybreak"})";
constexpr std::string_view kText = R"("{\"until\": \"daybreak\"}")";
constexpr std::string_view kFunctionResult =
    R"(, {"role": "function", "name": "wait", "tool_call_id": "call00001", "content": "sunrise"})";

// Empty if the template refuses it. Mistral's wants an id of nine characters.
std::string rendered(const ChatTemplate& chat_template, std::string_view arguments, CallForm::NoContent content,
                     std::string_view more_messages = "") {
  const std::string messages = fmt::format(
      R"([{{"role": "user", "content": "Wait."}}, {{"role": "assistant", {}"tool_calls": [{{"id": "call00001",
          "type": "function", "function": {{"name": "wait", "arguments": {}}}}}]}}{}])",
      content == kAbsent ? "" : (content == kEmpty ? R"("content": "", )" : R"("content": null, )"), arguments,
      more_messages);
  jinja::Sandbox box;
  try {
    return std::string(
        chat_template.render(box, {.messages = from_json(box, messages), .tools = from_json(box, kTools)}).text());
  } catch (const InputError&) {
    return "";
  }
}

bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

CallForm CallForm::of(const ChatTemplate& chat_template) {
  // Such a template must not fail on a call's missing content, which would hide that it drops the call.
  if (!chat_template.topics().tool_calls && !chat_template.reads("function_call")) return {.no_content = kEmpty};

  // A template that prints an object as it is gives Python's spelling, which no reader of JSON takes.
  const auto takes_object = [&](NoContent content) {
    const std::string text = rendered(chat_template, kObject, content);
    return holds(text, "daybreak") && !holds(text, "{'until'");
  };
  const auto takes_text = [&](NoContent content) { return holds(rendered(chat_template, kText, content), kObject); };
  const auto takes_either = [&](NoContent content) { return takes_object(content) || takes_text(content); };

  constexpr std::array kByPreference = {kAbsent, kEmpty, kNull};
  const auto* const content = std::ranges::find_if(kByPreference, takes_either);
  if (content == kByPreference.end()) return {};
  // Where an object is written in a syntax of the template's own, as in Gemma 4's, a text would bypass that.
  const bool takes_objects = takes_object(*content);
  CallForm form{.takes_objects = takes_objects,
                .takes_texts = !takes_objects ||
                               rendered(chat_template, kText, *content) == rendered(chat_template, kObject, *content),
                .no_content = *content,
                .takes_empty_content = takes_either(kEmpty)};
  form.takes_function_role =
      holds(rendered(chat_template, form.takes_objects ? kObject : kText, *content, kFunctionResult), "sunrise");
  return form;
}

}  // namespace trireme
