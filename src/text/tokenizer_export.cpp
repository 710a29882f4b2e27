// The files with which a tokenizer is exported. Where Transformers would read the source's own files as Trireme does,
// they are copied. Otherwise it is given a tokenizer.json, and a config that makes it use that file as it stands.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "text/forms/components.h"
#include "text/special_tokens.h"
#include "text/tokenizer_source.h"

namespace trireme {

using namespace tokenization;

namespace {

using nlohmann::json;

json json_of(const AddedToken& token) {
  return {{"content", token.content}, {"single_word", token.single_word}, {"lstrip", token.lstrip},
          {"rstrip", token.rstrip},   {"normalized", token.normalized},   {"special", token.special}};
}

json post_processor_of(const Definition& definition, const SpecialTokens& tokens) {
  json processor = {{"type", "TemplateProcessing"}, {"special_tokens", json::object()}};
  const auto add_token = [&](const char* list, const std::string& role, int type) {
    const auto token = std::ranges::find(tokens.named(), role, &NamedToken::role);
    if (role.empty() || token == tokens.named().end()) return;
    processor[list].push_back({{"SpecialToken", {{"id", token->text}, {"type_id", type}}}});
    processor["special_tokens"][token->text] = {
        {"id", token->text}, {"ids", json::array({token->id})}, {"tokens", json::array({token->text})}};
  };
  const auto add_text = [&](const char* list, const std::string& first_role, const char* name, int type) {
    add_token(list, first_role, type);
    processor[list].push_back({{"Sequence", {{"id", name}, {"type_id", type}}}});
    add_token(list, definition.suffix_role, type);
  };
  add_text("single", definition.prefix_role, "A", 0);
  add_text("pair", definition.prefix_role, "A", 0);
  if (definition.family == Family::kRoberta) {
    add_text("pair", definition.suffix_role, "B", 0);
  } else {
    add_text("pair", definition.family == Family::kBert ? "" : definition.prefix_role, "B", 1);
  }
  return processor;
}

// Written by hand, since a `json` object would put the tokens in the order of their spelling.
std::string vocab_of(const Definition& definition) {
  // `tokenizers` has no way to keep a token out of Unigram's choice, but for the worst score.
  double worst = 0;
  for (const double score : definition.scores) worst = std::fmin(worst, score);
  std::string text;
  for (size_t i = 0; i < definition.tokens.size(); ++i) {
    const std::string token = json_string(definition.tokens[i].text);
    text += i == 0 ? "\n" : ",\n";
    text += definition.scores.empty()
                ? fmt::format("{}: {}", token, definition.tokens[i].id)
                : fmt::format("[{}, {}]", token,
                              json_number(std::isnan(definition.scores[i]) ? worst : definition.scores[i]));
  }
  return definition.scores.empty() ? "{" + text + "}" : "[" + text + "]";
}

// Releases of `tokenizers` before 0.20 read only "left right".
std::string merges_of(const Definition& definition) {
  const bool needs_pairs = std::ranges::any_of(definition.merges, [](const Definition::Merge& merge) {
    return std::ranges::count(merge.left, ' ') + std::ranges::count(merge.right, ' ') > 0 ||
           merge.left.starts_with("#version");
  });
  std::string text;
  for (const Definition::Merge& merge : definition.merges) {
    text += text.empty() ? "\n" : ",\n";
    text += needs_pairs ? fmt::format("[{}, {}]", json_string(merge.left), json_string(merge.right))
                        : json_string(fmt::format("{} {}", merge.left, merge.right));
  }
  return "[" + text + "]";
}

std::string tokenizer_json(const Definition& definition, const SpecialTokens& tokens) {
  json document = definition.settings.raw();
  json model = document["model"];
  document.erase("model");
  model.erase("vocab");
  model.erase("merges");
  model["type"] = definition.model_type;
  document["version"] = "1.0";
  if (definition.is_converted) document["post_processor"] = post_processor_of(definition, tokens);
  document["added_tokens"] = json::array();
  for (const AddedToken& token : tokens.added()) document["added_tokens"].emplace_back(json_of(token))["id"] = token.id;

  const auto left_open = [](const json& object) {
    const std::string text = object.dump(2);
    return text.substr(0, text.rfind("\n}"));
  };
  std::string text =
      fmt::format("{},\n\"model\": {},\n\"vocab\": {}", left_open(document), left_open(model), vocab_of(definition));
  if (definition.model_type == "BPE") text += ",\n\"merges\": " + merges_of(definition);
  return text + "\n}\n}\n";
}

// Whether `actual` has the settings in `wanted`, apart from those that change no id.
// NOLINTNEXTLINE(misc-no-recursion): `wanted` is one of our own components.
bool matches(const json& actual, const json& wanted) {
  if (!wanted.is_structured()) return actual == wanted;
  if (actual.type() != wanted.type()) return false;
  if (wanted.is_array()) return std::ranges::equal(actual, wanted, matches);
  for (const auto& member : wanted.items()) {
    const json fallback = member.key() == "use_regex" ? json(true) : json();
    if (member.key() != "trim_offsets" && !matches(actual.value(member.key(), fallback), member.value())) return false;
  }
  return true;
}

// Transformers 5 takes only the tables from the tokenizer.json of a class, and builds the rest by the class's rules.
bool class_gives_the_same_ids(const Definition& definition, const Configs& configs, const SpecialTokens& tokens) {
  const Family family = definition.family;
  const bool is_encoder = family == Family::kBert || family == Family::kRoberta;
  if (!is_encoder && family != Family::kGpt2 && family != Family::kNeoX && family != Family::kQwen2) return false;

  json wanted = family == Family::kBert ? bert_components(configs, true) : byte_level_components(family, configs);
  wanted.erase("decoder");
  json actual = definition.settings.raw();
  actual["model"]["type"] = definition.model_type;
  const Json model = definition.settings["model"];
  if (!matches(actual, wanted) || model["ignore_merges"].boolean_or(false) ||
      model["byte_fallback"].boolean_or(false)) {
    return false;
  }

  if (!is_encoder) return family != Family::kNeoX || (tokens.prefix().empty() && tokens.suffix().empty());
  const auto is_just = [&](const std::vector<int32_t>& ids, const char* role) {
    return ids.size() == 1 && ids[0] == tokens.id_for(role);
  };
  return is_just(tokens.prefix(), "cls_token") && is_just(tokens.suffix(), "sep_token");
}

std::string tokenizer_config(const Definition& definition, const Configs& configs, const SpecialTokens& tokens,
                             bool keeps_class, std::optional<int32_t> model_eos) {
  json config = configs.config.raw();
  config.erase("auto_map");  // the code that it names is not exported
  if (!keeps_class || configs.stated == Family::kUnknown) {
    config["tokenizer_class"] = class_name_of(keeps_class ? definition.family : Family::kGeneric);
  }
  // What the class implied, and Transformers 4's generic one gets wrong.
  json inputs = json::array({"input_ids", "attention_mask"});
  if (definition.family == Family::kBert) inputs.insert(inputs.begin() + 1, "token_type_ids");
  config.emplace("model_input_names", inputs);
  if (definition.family == Family::kLlama) config.emplace("padding_side", "left");

  for (const Role& role : roles_of(definition.family)) config[role.name] = nullptr;
  for (const NamedToken& token : tokens.named()) {
    if (std::ranges::count(kStandardRoles, token.role) > 0) config[token.role] = token.text;
  }
  for (const AddedToken& token : tokens.added()) {
    if (token.id == model_eos && !tokens.id_for("eos_token")) config["eos_token"] = token.content;
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    if (const Json entry = configs.entry(key)) config[key] = entry.raw();
    if (!config.contains(key) || !config[key].is_array()) continue;
    for (json& token : config[key]) token = token.is_object() ? json(token["content"]) : token;
  }
  // Transformers 4 builds Llama's post-processor from these.
  if (config.contains("add_bos_token")) config["add_bos_token"] = !tokens.prefix().empty();
  if (config.contains("add_eos_token")) config["add_eos_token"] = !tokens.suffix().empty();
  config["added_tokens_decoder"] = json::object();
  for (const AddedToken& token : tokens.added()) {
    config["added_tokens_decoder"][std::to_string(token.id)] = json_of(token);
  }
  return config.dump(2) + "\n";
}

// Whether Transformers would know every role without being told.
bool states_every_role(const Configs& configs, const SpecialTokens& tokens) {
  const std::vector<Role> implied = roles_of(configs.stated);
  return std::ranges::all_of(tokens.named(), [&](const NamedToken& token) {
    const auto found = std::ranges::find(implied, token.role, &Role::name);
    return std::ranges::count(kStandardRoles, token.role) == 0 || configs.entry(token.role) ||
           (found != implied.end() && found->text == token.text);
  });
}

void warn_of_other_readings(const Definition& definition) {
  if (definition.library != Library::kSentencePiece) return;
  if (definition.model_type != "Unigram" &&
      !has_step(definition.settings["normalizer"], "normalizers", "Precompiled")) {
    return;
  }
  log::warning(
      "{}: with the exported tokenizer, Transformers will differ from SentencePiece on some combining marks, "
      "and where two ways to cut a word tie",
      definition.settings.place());
}

void put(std::vector<TokenizerSource::Entry>& files, const std::string& name, std::string contents) {
  std::erase_if(files, [&](const TokenizerSource::Entry& file) { return file.name == name; });
  files.push_back({name, std::move(contents)});
}

std::vector<TokenizerSource::Entry> with_standard_files(const TokenizerSource& source, std::optional<int32_t> model_eos,
                                                        std::optional<int32_t> new_eos) {
  const Configs configs(source);
  const Definition definition = read_definition(source, configs);
  const Vocabulary vocabulary(definition);
  SpecialTokens tokens(definition, vocabulary, configs, source);
  const bool has_new_eos = new_eos && tokens.make_eos(*new_eos);

  warn_of_other_readings(definition);

  std::vector<TokenizerSource::Entry> files = source.files;
  // Other tools take a tokenizer.model for SentencePiece's, and the tokenizer.json says all that tiktoken's does.
  std::erase_if(files, [&](const TokenizerSource::Entry& file) {
    const bool was_read_as_tiktoken = definition.is_converted && definition.library != Library::kSentencePiece;
    return file.name == "tokenizer.model" && (was_read_as_tiktoken || file.contents.starts_with("IQ== 0"));
  });
  if (has_new_eos && source.find("special_tokens_map.json") != nullptr) {
    json map = configs.map.raw();
    map["eos_token"] = std::ranges::find(tokens.named(), "eos_token", &NamedToken::role)->text;
    put(files, "special_tokens_map.json", map.dump(2) + "\n");
  }
  const bool is_changed =
      has_new_eos || definition.is_converted || !source.added_tokens.empty() || !source.pad_token.empty();
  if (is_changed) put(files, "tokenizer.json", tokenizer_json(definition, tokens));
  const bool keeps_class = configs.stated == Family::kGeneric || class_gives_the_same_ids(definition, configs, tokens);
  if (is_changed || !keeps_class || configs.stated == Family::kUnknown || !states_every_role(configs, tokens)) {
    put(files, "tokenizer_config.json", tokenizer_config(definition, configs, tokens, keeps_class, model_eos));
  }
  return files;
}

}  // namespace

std::vector<TokenizerSource::Entry> TokenizerSource::files_to_export(std::optional<int32_t> model_eos,
                                                                     std::optional<int32_t> new_eos) const {
  if (!has_vocabulary() && added_tokens.empty()) return files;
  try {
    return with_standard_files(*this, model_eos, new_eos);
  } catch (const InputError& error) {
    if (!added_tokens.empty()) throw;
    // A job whose rows are ids never used it.
    log::warning("{}; the tokenizer's files will be exported as they are", error.what());
    return files;
  }
}

}  // namespace trireme
