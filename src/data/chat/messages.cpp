#include "data/chat/messages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/strings.h"

namespace trireme {
namespace {

// A discarded value for text that is no JSON. The parser does not recurse, but copying and writing do.
JsonValue parsed_or_discarded(std::string_view json) {
  constexpr int kDeepest = 200;
  bool is_too_deep = false;
  const auto watch = [&](int depth, JsonValue::parse_event_t /*event*/, JsonValue& /*value*/) {
    is_too_deep |= depth > kDeepest;
    return !is_too_deep;
  };
  JsonValue value = JsonValue::parse(json, watch, /*allow_exceptions=*/false);
  return is_too_deep ? JsonValue(JsonValue::value_t::discarded) : std::move(value);
}

// Its keys are ShareGPT's or the usual ones, in any case.
std::string text_in_message(const JsonValue& message, std::string_view key, std::string_view other_key) {
  if (!message.is_object()) return "";
  for (const auto& [name, value] : message.items()) {
    if (is_one_of(lower_case(name), {key, other_key}) && value.is_string()) return value.get<std::string>();
  }
  return "";
}

}  // namespace

std::vector<std::string> split_messages(std::string_view json) {
  JsonValue value = parsed_or_discarded(json);
  if (value.is_string()) value = parsed_or_discarded(value.get_ref<const std::string&>());
  if (value.is_object()) value = JsonValue::array({value});
  const auto has_role = [](const JsonValue& message) { return !text_in_message(message, "role", "from").empty(); };
  std::vector<std::string> messages;
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), has_role)) return messages;
  for (const JsonValue& message : value) messages.push_back(json_text(message));
  return messages;
}

std::string join_messages(const std::vector<std::string>& messages) {
  return fmt::format("[{}]", fmt::join(messages, ","));
}

std::string message_of(std::string_view role, std::string_view content) {
  return fmt::format(R"({{"role":"{}","content":{}}})", role, json_string(content));
}

bool is_assistants(std::string_view message) {
  return is_one_of(lower_case(text_in_message(parsed_or_discarded(message), "role", "from")),
                   {"assistant", "gpt", "chatgpt", "model", "bot", "bard", "bing", "function_call"});
}

std::string content_of(std::string_view message) {
  return text_in_message(parsed_or_discarded(message), "content", "value");
}

}  // namespace trireme
