#include "text/special_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

// `entry` is a string, or an object with flags.
AddedToken read_added_token(const Json& entry, bool is_special) {
  if (!entry.is_object()) return {.content = entry.string(), .normalized = !is_special, .special = is_special};
  is_special = is_special || entry["special"].boolean_or(false);
  return {.content = entry["content"].string(),
          .single_word = entry["single_word"].boolean_or(false),
          .lstrip = entry["lstrip"].boolean_or(false),
          .rstrip = entry["rstrip"].boolean_or(false),
          .normalized = entry["normalized"].boolean_or(!is_special),
          .special = is_special};
}

// The special tokens that have no role. Transformers 5 renamed their key.
std::vector<Json> unnamed_tokens(const Configs& configs) {
  const Json extra = configs.entry("extra_special_tokens");
  return extra.is_array() && !extra.items().empty() ? extra.items()
                                                    : items_of(configs.entry("additional_special_tokens"));
}

// Every role that the configs fill, the standard ones first and even if they do not.
std::vector<std::pair<std::string, Json>> roles_in(const Configs& configs) {
  std::vector<std::pair<std::string, Json>> roles;
  for (const std::string_view role : kStandardRoles) roles.emplace_back(role, configs.entry(role));
  for (const std::string& key : configs.config.keys()) {
    const bool is_own = key.ends_with("_token") && std::ranges::count(kStandardRoles, key) == 0;
    if (is_own && configs.config[key].is_string()) roles.emplace_back(key, configs.config[key]);
  }
  if (const Json extra = configs.entry("extra_special_tokens"); extra.is_object()) {
    for (const std::string& key : extra.keys()) roles.emplace_back(key, extra[key]);
  }
  return roles;
}

const std::string& in_utf8(const std::string& token) {
  if (utf8::is_valid(token)) return token;
  throw InputError(json_string(shorten(token)), "the added token is not valid UTF-8", "write it in UTF-8");
}

void warn_if_ignored(const Json& flag, bool is_added) {
  if (flag.boolean_or(is_added) == is_added) return;
  log::warning("{}: ignored, as in Transformers 5; the post_processor of tokenizer.json adds {}", flag.place(),
               is_added ? "the token" : "no such token");
}

}  // namespace

SpecialTokens::SpecialTokens(const Definition& definition, const Vocabulary& vocabulary, const Configs& configs,
                             const TokenizerSource& source)
    : vocabulary_(&vocabulary),
      place_(definition.settings.place()),
      next_id_(vocabulary.count()),
      size_(vocabulary.size()) {
  for (const Json& entry : items_of(definition.settings["added_tokens"])) put_listed(entry, read_token_id(entry["id"]));
  const size_t listed = added_.size();
  add_from_configs(configs);
  name_tokens(definition, configs);
  for (const Json& entry : unnamed_tokens(configs)) put_if_new(read_added_token(entry, /*is_special=*/true));
  for (const std::string& content : source.added_tokens) put_if_new({.content = in_utf8(content), .normalized = true});
  if (!source.pad_token.empty() && !id_for("pad_token")) {
    put_if_new({.content = in_utf8(source.pad_token), .special = true});
    named_.push_back({"pad_token", source.pad_token, added_[indices_.at(source.pad_token)].id});
  }
  // Normalised, a token would gain the marker of a word's start, and be found only after a space.
  if (has_step(definition.settings["normalizer"], "normalizers", "Prepend")) {
    for (size_t i = definition.is_converted ? 0 : listed; i < added_.size(); ++i) added_[i].normalized = false;
  }

  if (const std::optional<int32_t> id = id_for(definition.prefix_role)) prefix_ = {*id};
  if (const std::optional<int32_t> id = id_for(definition.suffix_role)) suffix_ = {*id};
  if (!definition.is_converted) read_post_processor(definition.settings["post_processor"], configs);

  std::set<int32_t> ids(prefix_.begin(), prefix_.end());
  ids.insert(suffix_.begin(), suffix_.end());
  for (const NamedToken& token : named_) ids.insert(token.id);
  for (const AddedToken& token : added_) {
    if (token.special) ids.insert(token.id);
  }
  special_ids_.assign(ids.begin(), ids.end());
}

std::optional<int32_t> SpecialTokens::id_of(std::string_view text) const {
  const auto found = indices_.find(text);
  return found != indices_.end() ? added_[found->second].id : vocabulary_->find(text);
}

std::optional<int32_t> SpecialTokens::id_for(std::string_view role) const {
  const auto found = std::ranges::find(named_, role, &NamedToken::role);
  return role.empty() || found == named_.end() ? std::nullopt : std::optional(found->id);
}

bool SpecialTokens::make_eos(int32_t id) {
  const auto token = std::ranges::find(added_, id, &AddedToken::id);
  if (token == added_.end() || (token->special && id_for("eos_token") == id)) return false;
  token->special = true;
  std::erase_if(named_, [](const NamedToken& named) { return named.role == "eos_token"; });
  named_.push_back({"eos_token", token->content, id});
  if (!std::ranges::binary_search(special_ids_, id))
    special_ids_.insert(std::ranges::lower_bound(special_ids_, id), id);
  return true;
}

const AddedToken& SpecialTokens::put(AddedToken token) {
  const std::optional<int32_t> known = id_of(token.content);
  if (const std::optional<std::string_view> other = vocabulary_->text_of(next_id_); other && !known) {
    throw InputError(place_,
                     fmt::format("the ids have gaps, so the added token {} would get {}, which belongs to {}",
                                 json_string(shorten(token.content)), next_id_, json_string(shorten(*other))),
                     "put the token in the vocabulary, or number the vocabulary with no gaps");
  }
  token.id = known ? *known : next_id_++;
  size_ = std::max(size_, token.id + 1);
  const size_t index = indices_.emplace(token.content, added_.size()).first->second;
  if (index == added_.size()) added_.emplace_back();
  return added_[index] = std::move(token);
}

void SpecialTokens::put_listed(const Json& entry, int32_t listed_id) {
  if (entry["content"].string().empty()) return;
  const int32_t id = put(read_added_token(entry, /*is_special=*/false)).id;
  if (id == listed_id) return;
  log::warning("{}: {} gets id {} rather than {}, as it does in `tokenizers`", entry.place(), entry["content"].shown(),
               id, listed_id);
}

void SpecialTokens::put_if_new(AddedToken token) {
  if (!token.content.empty() && !indices_.contains(token.content)) put(std::move(token));
}

void SpecialTokens::add_from_configs(const Configs& configs) {
  if (const Json decoder = configs.config["added_tokens_decoder"]) {
    for (const int32_t id : ids_in(decoder)) put_listed(decoder[std::to_string(id)], id);
    return;
  }
  std::set<std::string> special;
  for (const auto& [role, entry] : roles_in(configs)) special.insert(content_of(entry).string_or(""));
  for (const Json& entry : unnamed_tokens(configs)) special.insert(content_of(entry).string());
  std::multimap<int32_t, std::string> by_id;
  for (const std::string& key : configs.added_tokens.keys()) {
    by_id.emplace(read_token_id(configs.added_tokens[key]), key);
  }
  for (const auto& [id, content] : by_id) {
    put_if_new({.content = content, .normalized = !special.contains(content), .special = special.contains(content)});
  }
}

// A tokenizer.json has all its tokens, so a class's defaults count only where it has them, and its own spellings help.
std::vector<Role> SpecialTokens::default_roles(const Definition& definition, const Configs& configs) const {
  std::vector<Role> roles = definition.default_roles;
  if (definition.is_converted) return roles;
  std::erase_if(roles, [&](const Role& role) { return !id_of(role.text); });

  const bool has_whole_words = definition.model_type == "WordLevel" || definition.model_type == "WordPiece";
  if (!has_whole_words && configs.stated != Family::kUnknown) return roles;
  const std::vector<Role> guesses = conventional_roles([&](std::string_view text) {
    const auto found = indices_.find(text);
    return found != indices_.end() ? added_[found->second].special : has_whole_words && id_of(text);
  });
  // In a model that is not trained with masks, the model's config knows better which token ends a text.
  if (has_whole_words || std::ranges::count(guesses, "mask_token", &Role::name) > 0) {
    roles.insert(roles.end(), guesses.begin(), guesses.end());
  }
  return roles;
}

void SpecialTokens::name_tokens(const Definition& definition, const Configs& configs) {
  const std::vector<Role> defaults = default_roles(definition, configs);
  for (const auto& [role, entry] : roles_in(configs)) {
    AddedToken token{.special = true};
    if (entry) {
      token = read_added_token(entry, /*is_special=*/true);
    } else if (const auto found = std::ranges::find(defaults, role, &Role::name);
               found != defaults.end() && !configs.denies(role)) {
      token.content = found->text;
      token.single_word = std::ranges::all_of(token.content, [](char byte) { return byte >= 'A' && byte <= 'Z'; });
    }
    if (token.content.empty() || id_for(role)) continue;
    // A new one would be a token that the model has never seen, at one end of every sample.
    if (!definition.is_converted && !id_of(token.content) && (role == "bos_token" || role == "eos_token")) {
      content_of(entry).fail(content_of(entry).shown() + " is not a token of tokenizer.json",
                             "name one of its tokens, or take both files from the same model");
    }
    put_if_new(token);
    named_.push_back({role, token.content, added_[indices_.at(token.content)].id});
  }
}

// It alone decides the prefix and suffix: `add_bos_token` and `add_eos_token` are ignored.
void SpecialTokens::read_post_processor(const Json& post_processor, const Configs& configs) {
  for (const Json& step : steps_of(post_processor, "processors")) {
    const std::string type = supported_name(step["type"], "post-processor",
                                            {"BertProcessing", "ByteLevel", "RobertaProcessing", "TemplateProcessing"});
    if (type == "ByteLevel") continue;  // here it changes offsets only
    if (!prefix_.empty() || !suffix_.empty()) refuse_setting(step, "a second template is not supported");
    if (type == "TemplateProcessing") {
      read_template(step);
      continue;
    }
    const auto id_in = [&](const Json& pair) {
      if (pair.items().size() != 2) pair.fail("expected a token and its id, found " + pair.shown());
      return read_known_id(pair.items()[1]);
    };
    prefix_ = {id_in(step["cls"])};
    suffix_ = {id_in(step["sep"])};
  }
  warn_if_ignored(configs.config["add_bos_token"], !prefix_.empty());
  warn_if_ignored(configs.config["add_eos_token"], !suffix_.empty());
}

void SpecialTokens::read_template(const Json& processor) {
  int texts = 0;
  for (const Json& piece : processor["single"].items()) {
    if (piece["Sequence"]) {
      ++texts;
      continue;
    }
    for (const Json& id : processor["special_tokens"][piece["SpecialToken"]["id"].string()]["ids"].items()) {
      (texts == 0 ? prefix_ : suffix_).push_back(read_known_id(id));
    }
  }
  if (texts != 1) {
    refuse_setting(processor["single"], fmt::format("a template that holds the text {} times is not supported", texts));
  }
}

int32_t SpecialTokens::read_known_id(const Json& id) const {
  const int32_t value = read_token_id(id);
  if (value >= size_) id.fail(fmt::format("id {} is beyond the vocabulary, which ends at {}", value, size_ - 1));
  return value;
}

}  // namespace trireme::tokenization
