#include "text/special_tokens.h"

#include <fmt/format.h>

#include "base/log.h"
#include "text/tokenizer_file.h"

namespace trireme {
namespace {

void read_template(const Json& processor, int32_t size, SpecialTokens& tokens) {
  int texts = 0;
  for (const Json& piece : processor["single"].items()) {
    if (piece["Sequence"]) {
      ++texts;
      continue;
    }
    for (const Json& entry : processor["special_tokens"][piece["SpecialToken"]["id"].string()]["ids"].items()) {
      const int32_t id = read_token_id(entry);
      if (id >= size) entry.fail(fmt::format("id {} is beyond the vocabulary, which ends at {}", id, size - 1));
      (texts == 0 ? tokens.prefix : tokens.suffix).push_back(id);
    }
  }
  if (texts != 1) {
    refuse_setting(processor["single"], fmt::format("a template that holds the text {} times is not supported", texts));
  }
}

Json read_if_present(const fs::path& path) {
  std::error_code ignored;
  const std::string remedy(kBrokenTokenizerRemedy);
  // A link that leads nowhere is a broken download, not an absent file.
  return fs::exists(fs::symlink_status(path, ignored)) ? Json::read(path, remedy)
                                                       : Json::parse("{}", path.string(), remedy);
}

std::optional<int32_t> named_token(const Json& entry, const SpecialTokens::Lookup& id_of) {
  const Json name = entry.is_object() ? entry["content"] : entry;
  if (!entry || name.string().empty()) return std::nullopt;
  const std::optional<int32_t> id = id_of(name.string());
  if (!id) {
    name.fail(name.shown() + " is not a token of tokenizer.json",
              "name one of its tokens, or take both files from the same model");
  }
  return id;
}

void warn_if_ignored(const Json& flag, bool is_added) {
  if (flag.boolean_or(is_added) == is_added) return;
  log::warning("{}: ignored, as in Transformers 5; the post_processor of tokenizer.json adds {}", flag.place(),
               is_added ? "the token" : "no such token");
}

}  // namespace

SpecialTokens SpecialTokens::read(const Json& post_processor, const fs::path& folder, const Lookup& id_of,
                                  int32_t size) {
  SpecialTokens tokens;
  for (const Json& step : steps_of(post_processor, "processors")) {
    const std::string type = supported_name(step["type"], "post-processor", {"ByteLevel", "TemplateProcessing"});
    if (type == "ByteLevel") continue;  // here it changes offsets only
    if (!tokens.prefix.empty() || !tokens.suffix.empty()) refuse_setting(step, "a second template is not supported");
    read_template(step, size, tokens);
  }

  const Json config = read_if_present(folder / "tokenizer_config.json");
  const Json map = read_if_present(folder / "special_tokens_map.json");
  // A config with `added_tokens_decoder` is of the newer kind, which took over the map's job.
  const Json& preferred = config["added_tokens_decoder"] ? config : map;
  const Json& other = config["added_tokens_decoder"] ? map : config;
  const auto named = [&](std::string_view key) {
    return named_token(preferred[key] ? preferred[key] : other[key], id_of);
  };
  tokens.bos = named("bos_token");
  tokens.eos = named("eos_token");

  warn_if_ignored(config["add_bos_token"], !tokens.prefix.empty());
  warn_if_ignored(config["add_eos_token"], !tokens.suffix.empty());
  return tokens;
}

}  // namespace trireme
