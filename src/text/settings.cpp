#include "text/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "text/utf8.h"

namespace trireme::tokenization {

const std::string& supported_name(const Json& name, std::string_view kind,
                                  std::initializer_list<std::string_view> supported) {
  if (std::ranges::find(supported, std::string_view(name.string())) != supported.end()) return name.string();
  const std::vector<std::string> names(supported.begin(), supported.end());
  refuse_setting(name, fmt::format("the {} {} is not supported, only {}", kind, name.shown(), list_of(names)));
}

void refuse_setting(const Json& setting, std::string_view problem) { refuse_setting(setting.place(), problem); }

void refuse_setting(std::string_view place, std::string_view problem) {
  throw InputError(place, problem,
                   "choose another tokenizer, or tokenise the data elsewhere and give rows of input_ids");
}

// NOLINTNEXTLINE(misc-no-recursion): the depth of a document is bounded.
std::vector<Json> steps_of(const Json& component, std::string_view list_key) {
  if (!component) return {};
  if (component["type"].string() != "Sequence") return {component};
  std::vector<Json> steps;
  for (const Json& member : component[list_key].items()) {
    for (const Json& step : steps_of(member, list_key)) steps.push_back(step);
  }
  return steps;
}

bool has_step(const Json& component, std::string_view list_key, std::string_view type) {
  return std::ranges::any_of(steps_of(component, list_key),
                             [&](const Json& step) { return step["type"].string() == type; });
}

std::vector<Json> items_of(const Json& list) { return list ? list.items() : std::vector<Json>(); }

std::string not_an_id(std::string_view found) {
  return fmt::format("expected an id from 0 to {}, found {}", format_count(kIdLimit - 1), found);
}

int32_t read_token_id(const Json& id) {
  if (id.integer() < 0 || id.integer() >= kIdLimit) id.fail(not_an_id(id.shown()));
  return static_cast<int32_t>(id.integer());
}

const std::string& read_character(const Json& character) {
  const std::string& text = character.string();
  if (text.empty() || utf8::character_at(text, 0).size != text.size()) {
    character.fail("expected one character, found " + character.shown());
  }
  return text;
}

}  // namespace trireme::tokenization
