#include "export/prompting.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace trireme {
namespace {

using Entry = TokenizerSource::Entry;

constexpr const char* kConfigName = "tokenizer_config.json";
constexpr const char* kPromptingKey = "trireme_prompting";
constexpr std::array<std::string_view, 3> kPromptingNames = {"plain", "chat", "chat_without_thinking"};

Prompting prompting_of(uint32_t traits) {
  if ((traits & kHasChats) == 0) return Prompting::kPlain;
  return (traits & (kSkipsThinking | kHasReasoning)) == kSkipsThinking ? Prompting::kChatWithoutThinking
                                                                       : Prompting::kChat;
}

// The config has it too: older readers look nowhere else, and only the config can hold two.
void replace_template(const ChatSource& source, nlohmann::json& config, std::vector<Entry>& files) {
  std::erase_if(files, [](const Entry& file) { return file.name.starts_with("chat_template."); });
  if (source.for_tools) {
    config["chat_template"] = {{{"name", "default"}, {"template", source.usual.text}},
                               {{"name", "tool_use"}, {"template", source.for_tools->text}}};
  } else {
    config["chat_template"] = source.usual.text;
    files.push_back({"chat_template.jinja", source.usual.text});
  }
}

}  // namespace

std::optional<Prompting> recorded_prompting(const TokenizerSource& tokenizer) {
  const std::string* const text = tokenizer.find(kConfigName);
  if (text == nullptr) return std::nullopt;
  const Json entry = Json::parse(*text, tokenizer.place_of(kConfigName), "correct the file")[kPromptingKey];
  if (!entry) return std::nullopt;
  const size_t index = std::ranges::find(kPromptingNames, entry.string()) - kPromptingNames.begin();
  if (index == kPromptingNames.size())
    entry.fail(entry.shown() + " is not known", "use plain, chat or chat_without_thinking");
  return static_cast<Prompting>(index);
}

void add_chat_files(Inputs& inputs, std::vector<Entry>& files) {
  if (files.empty() || !inputs.chat_source()) return;
  const auto found = std::ranges::find(files, kConfigName, &Entry::name);
  nlohmann::json config = nlohmann::json::object();
  if (found != files.end()) {
    config = Json::parse(found->contents, inputs.tokenizer_source().place_of(kConfigName), "correct the file").raw();
    files.erase(found);
  }
  config[kPromptingKey] = kPromptingNames[static_cast<size_t>(prompting_of(inputs.train_traits()))];
  // Transformers' tokenizers do not read chat_template.json.
  const ChatSource& used = *inputs.chat_source();
  const std::optional<ChatSource> own = ChatSource::find(inputs.tokenizer_source());
  const bool is_in_place = own && own->fingerprint(inputs.chat_date()) == used.fingerprint(inputs.chat_date()) &&
                           inputs.tokenizer_source().find("chat_template.json") == nullptr;
  if (!is_in_place) replace_template(used, config, files);
  files.push_back({kConfigName, config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"});
}

}  // namespace trireme
