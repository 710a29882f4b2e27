#include "text/special_tokens.h"

#include <fmt/format.h>

#include <set>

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

Json read_if_present(const TokenizerSource& source, std::string_view name) {
  const std::string* contents = source.find(name);
  const std::string place = source.place_of(name);
  return Json::parse(contents != nullptr ? without_byte_order_mark(*contents, place) : "{}", place,
                     std::string(kBrokenTokenizerRemedy));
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

SpecialTokens SpecialTokens::read(const Json& settings, const TokenizerSource& source, const Lookup& id_of,
                                  int32_t size) {
  SpecialTokens tokens;
  for (const Json& step : steps_of(settings["post_processor"], "processors")) {
    const std::string type = supported_name(step["type"], "post-processor", {"ByteLevel", "TemplateProcessing"});
    if (type == "ByteLevel") continue;  // here it changes offsets only
    if (!tokens.prefix.empty() || !tokens.suffix.empty()) refuse_setting(step, "a second template is not supported");
    read_template(step, size, tokens);
  }

  const Json config = read_if_present(source, "tokenizer_config.json");
  const Json map = read_if_present(source, "special_tokens_map.json");
  // A config with `added_tokens_decoder` is of the newer kind, which took over the map's job.
  const Json& preferred = config["added_tokens_decoder"] ? config : map;
  const Json& other = config["added_tokens_decoder"] ? map : config;
  for (const std::string role :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    const Json entry = preferred[role] ? preferred[role] : other[role];
    if (const std::optional<int32_t> id = named_token(entry, id_of)) {
      tokens.named.push_back({role, (entry.is_object() ? entry["content"] : entry).string(), *id});
    }
  }

  std::set<int32_t> ids(tokens.prefix.begin(), tokens.prefix.end());
  ids.insert(tokens.suffix.begin(), tokens.suffix.end());
  for (const NamedToken& token : tokens.named) ids.insert(token.id);
  for (const Json& token : settings["added_tokens"] ? settings["added_tokens"].items() : std::vector<Json>()) {
    const std::optional<int32_t> id = id_of(token["content"].string());
    if (id && token["special"].boolean_or(false)) ids.insert(*id);
  }
  tokens.ids.assign(ids.begin(), ids.end());

  warn_if_ignored(config["add_bos_token"], !tokens.prefix.empty());
  warn_if_ignored(config["add_eos_token"], !tokens.suffix.empty());
  return tokens;
}

}  // namespace trireme
