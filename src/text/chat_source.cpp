#include "text/chat_source.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/wording.h"
#include "text/named_templates.h"

namespace trireme {
namespace {

std::optional<ChatSource> from_config(std::string_view text, const std::string& place) {
  const Json entry = Json::parse(text, place, "correct the file")["chat_template"];
  if (!entry) return std::nullopt;
  if (entry.is_string()) {
    return entry.string().empty() ? std::nullopt : std::optional(ChatSource{{entry.string(), entry.place()}});
  }
  const auto named = [&](std::string_view name) -> std::optional<ChatSource::Variant> {
    Json found = entry.is_object() ? entry[name] : Json::parse("null", place, "");
    for (const Json& item : entry.is_object() ? std::vector<Json>() : entry.items()) {
      if (item["name"].string() == name) found = item["template"];
    }
    return found ? std::optional(ChatSource::Variant{found.string(), found.place()}) : std::nullopt;
  };
  const std::optional<ChatSource::Variant> usual = named("default");
  if (usual) return ChatSource{*usual, named("tool_use")};
  log::warning("{}: no template is named \"default\", so none is used", entry.place());
  return std::nullopt;
}

std::optional<ChatSource::Variant> from_file(const fs::path& path) {
  if (std::error_code ignored; !fs::exists(path, ignored)) return std::nullopt;
  const std::string contents = read_file(path);
  return ChatSource::Variant{std::string(without_byte_order_mark(contents, path)), path.string()};
}

}  // namespace

bool is_jinja(std::string_view text) {
  return text.find("{{") != std::string_view::npos || text.find("{%") != std::string_view::npos;
}

std::optional<ChatSource> ChatSource::find(const TokenizerSource& tokenizer) {
  const auto in_file = [&](std::string_view name) {
    const std::string* const text = tokenizer.find(name);
    return text != nullptr ? std::optional(Variant{*text, tokenizer.place_of(name)}) : std::nullopt;
  };
  if (const std::optional<Variant> own_file = in_file("chat_template.jinja"))
    return ChatSource{*own_file, from_file(tokenizer.path / kToolTemplateFile)};
  for (const std::string_view name : {"tokenizer_config.json", "chat_template.json"}) {
    const std::optional<Variant> config = in_file(name);
    if (std::optional<ChatSource> found = config ? from_config(config->text, config->place) : std::nullopt) {
      return found;
    }
  }
  return std::nullopt;
}

ChatSource ChatSource::read(const fs::path& path) {
  std::error_code ignored;
  if (!path.has_extension() && !fs::exists(path, ignored)) {
    throw InputError(path.string(), "there is no such file or folder, and no chat template has that name",
                     "name a Jinja file, a model's folder, or one of " + list_of(chat_template_names(), "and"));
  }
  std::optional<ChatSource> found;
  if (fs::is_directory(path, ignored)) {
    found = find(TokenizerSource::read(path));
  } else if (const std::string contents = read_file(path); path.extension() == ".json") {
    found = from_config(contents, path.string());
  } else if (const std::string text(without_byte_order_mark(contents, path)); is_jinja(text)) {
    found = ChatSource{{text, path.string()}};
  }
  if (found) return *found;
  throw InputError(path.string(), "it holds no chat template",
                   "name a Jinja file, a JSON file with the key chat_template, or the folder of a model that has one");
}

std::optional<ChatSource> ChatSource::choose(const fs::path& own, const TokenizerSource& tokenizer,
                                             const fs::path& fallback, const std::string& prelude) {
  const auto given = [](const fs::path& value, const char* key) {
    if (const std::optional<std::string> named = named_chat_template(value.native()))
      return ChatSource{{*named, value.native()}};
    return is_jinja(value.native()) ? ChatSource{{value.native(), key}} : read(value);
  };
  std::optional<ChatSource> chosen = own.empty() ? find(tokenizer) : given(own, "data.chat_template");
  if (!chosen && !fallback.empty()) chosen = given(fallback, "data.chat_fallback");
  if (!chosen || prelude.empty()) return chosen;
  // An expression after the prelude keeps its last tag from swallowing the template's first line break.
  const std::string start = prelude + "{{ '' }}";
  const auto open = [&](Variant& variant) {
    if (!variant.text.starts_with(start)) variant.text.insert(0, start);  // an exported model has it already
  };
  open(chosen->usual);
  if (chosen->for_tools) open(*chosen->for_tools);
  return chosen;
}

bool ChatSource::reads_date() const {
  const auto asks = [](const Variant& variant) { return variant.text.find("strftime_now") != std::string::npos; };
  return asks(usual) || (for_tools && asks(*for_tools));
}

uint64_t ChatSource::fingerprint(ChatDate date) const {
  uint64_t hash = 0;
  const auto mix = [&](std::string_view text) { hash = hash_of(std::as_bytes(std::span(text)), hash); };
  mix(usual.text);
  if (for_tools) mix(for_tools->text);
  if (reads_date()) mix(format_date(date));
  return hash;
}

}  // namespace trireme
