#include "job/model_description.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/wording.h"
#include "job/expert_keys.h"
#include "job/quantize_key.h"
#include "model/families/classifiers.h"
#include "model/peft.h"
#include "model/selection.h"

namespace trireme {
namespace {

// Unlike a merge patch, it keeps a null, which in a config is not the same as no key.
// NOLINTNEXTLINE(misc-no-recursion): the job's reader bounds the depth
void apply_changes(nlohmann::json& config, const nlohmann::json& changes) {
  for (const auto& [key, value] : changes.items()) {
    if (value.is_object() && config[key].is_object()) {
      apply_changes(config[key], value);
    } else if (config[key] != value) {  // so that 8 does not replace 8.0, which Transformers tells apart
      config[key] = value;
    }
  }
}

nlohmann::json changes_of(const Job& job) {
  return job.model.config.empty() ? nlohmann::json::object() : nlohmann::json::parse(job.model.config);
}

bool sets_vocabulary(const nlohmann::json& keys) {
  return keys.contains("vocab_size") || keys.contains(nlohmann::json::json_pointer("/text_config/vocab_size"));
}

// Published configs of Gemma 3 leave it to the default.
int64_t stored_vocabulary(const Json& file, const nlohmann::json& changes, const Architecture& changed) {
  const bool has_default = changed.is_wrapped && sets_vocabulary(changes);
  return text_config(file)["vocab_size"].integer_or(has_default ? read_model_config(file).architecture.vocabulary
                                                                : changed.vocabulary);
}

ModelConfig read_changed(const nlohmann::json& config, const std::string& file) {
  return read_model_config(
      Json::parse(config.dump(), file + ", as the job changes it", "correct the job's `model` keys, or the file"));
}

// `original` after `changes`. Rope's keys change one set of values, however the two spell them.
nlohmann::json with_changes(const nlohmann::json& original, const nlohmann::json& changes) {
  nlohmann::json config = original;
  apply_changes(config, changes);
  change_rope(original, changes, config);
  return config;
}

// A key that the file lacks has an effect only if the family reads it, and then a value of no valid type is refused.
void check_changes(const Job& job, const nlohmann::json& changes, const nlohmann::json& original) {
  const nlohmann::json leaves = changes.flatten();
  for (const auto& leaf : leaves.items()) {
    const nlohmann::json::json_pointer pointer(leaf.key());
    if (original.contains(pointer)) continue;
    nlohmann::json spoiled = changes;
    spoiled[pointer] = nlohmann::json::array({nlohmann::json::array()});
    try {
      read_changed(with_changes(original, spoiled), "");
    } catch (const InputError&) {
      continue;
    }
    std::vector<std::string> keys;
    for (const auto& entry : original.items()) keys.push_back(entry.key());
    std::string name = leaf.key().substr(1);
    std::ranges::replace(name, '/', '.');
    throw InputError(job.place_of("model.config"),
                     fmt::format("'{}' is not in config.json, and would have no effect on this model", shorten(name)),
                     fmt::format("remove it, or did you mean {}?", nearest_name(name, keys).value_or("")));
  }
}

// A whole config may change how the source's weights are used, but not their shapes.
void check_same_shape(const Job& job, const Json& source_config) {
  const Architecture here = read_model_config(read_source_config(job, std::nullopt)).architecture;
  const Architecture there = read_model_config(source_config).architecture;
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, const auto& in_job, const auto& in_file) {
    if (in_job != in_file) differences.push_back(fmt::format("{} {} against {}", what, in_job, in_file));
  };
  compare("type", here.family, there.family);
  compare("blocks", here.depth(), there.depth());
  compare("width", here.width, there.width);
  const std::vector<NamedSize> sizes_there = there.block_sizes();
  for (const NamedSize& size : here.block_sizes()) {
    const auto other = std::ranges::find(sizes_there, size.name, &NamedSize::name);
    if (other != sizes_there.end() && std::ranges::count(sizes_there, size) == 0)
      compare(size.name, size.value, other->value);
  }
  compare("tied head", here.head.tied, there.head.tied);
  // A checkpoint's copy of the config counts the added tokens.
  if (job.model.added_tokens.empty() && job.model.pad_token.empty())
    compare("vocabulary", here.vocabulary, there.vocabulary);
  if (differences.empty()) return;
  throw InputError(
      job.place_of("model.config"),
      fmt::format("it describes another model than {}: {}", source_config.place(), list_of(differences)),
      fmt::format("to train that model as it is, add model.source={} model.config=null", job.model.source));
}

void log_changed_values(const nlohmann::json& before, const nlohmann::json& after) {
  std::vector<std::string> changes;
  for (const auto& [key, value] : before.items()) {
    if (after.contains(key) && after[key] != value)
      changes.push_back(fmt::format("{} from {} to {}", key, shorten(value.dump()), shorten(after[key].dump())));
  }
  if (!changes.empty()) log::info("the job changes config.json's {}", list_of(changes));
}

// The first release ignored some changes to rope, and its runs go on with the rope that they had.
void keep_resumed_rope(const Job& job, const nlohmann::json& changes, nlohmann::json& config) {
  if (nlohmann::json changed = config; job.model.resumed_config.empty() || !change_rope(config, changes, changed))
    return;
  const Json saved = Json::parse(job.model.resumed_config, "the checkpoint's config.json", "use an earlier checkpoint");
  copy_rope(saved.raw(), config);
}

void refuse_scoring_head(const Json& file) {
  const std::optional<Json> name = scoring_class(file);
  if (!name) return;
  name->fail(
      name->shown() + " has a scoring head, and no language model's",
      "name the language model that it was made from; this one serves only the objectives classification and reward");
}

void check_objective_suits(const Job& job, const Architecture& a) {
  const ObjectiveSettings objective = job.objective.settings();
  if (objective.has_classifier() && classifier_class(a).empty()) {
    throw InputError(
        job.place_of("objective.name"),
        fmt::format("Transformers has no classifier of the type {}, so nothing could load the result", a.family),
        "use a model of another family");
  }
  if (a.auxiliary_head && job.train.loss_group > 0) {
    throw InputError(job.place_of("train.loss_group"),
                     fmt::format("both of {}'s losses are means over the whole batch", a.family), "remove the key");
  }
  const bool generates = job.eval.score || objective.name == ObjectiveSection::Name::kGrpo;
  if (!a.head.fills_masks || (!generates && objective.name != ObjectiveSection::Name::kDpo)) return;
  throw InputError(job.place_of(job.eval.score ? "eval.score" : "objective.name"),
                   fmt::format("{} fills in masked tokens, and cannot continue a text", a.family),
                   "use a causal model; an encoder takes the objectives classification and reward");
}

// Transformers finds the last token of a decoder's text by `pad_token_id`, and takes no batch without one.
void make_classifier(const Job& job, const Classes& classes, const std::function<const Tokenizer&()>& tokenizer,
                     nlohmann::json config, ModelConfig& model) {
  Architecture& a = model.architecture;
  nlohmann::json& pad = text_config(config)["pad_token_id"];
  if (!a.head.fills_masks && (pad.is_null() || (!classes.are_sources && !changes_of(job).contains("pad_token_id")))) {
    try {
      if (const auto id = tokenizer().pad() ? tokenizer().pad() : tokenizer().eos()) pad = *id;
    } catch (const InputError&) {
      // Rows of ids need no tokenizer, and any others will say what is wrong with it.
    }
  }
  classes.describe_in(config);
  config["architectures"] = nlohmann::json::array({classifier_class(a)});
  model.text = config.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  add_classifier(a, Json::parse(model.text, "config.json", "correct the file"));
  a.classifier->is_new = !classes.are_sources;
}

void add_channels(const Job& job, const Architecture& architecture, nlohmann::json& config) {
  if (job.model.channels.empty()) return;
  if (architecture.channels.empty() || architecture.event_embedding) {
    throw InputError(job.place_of("model.channels"),
                     fmt::format("a model of type {} has no id channels{}", architecture.family,
                                 architecture.event_embedding ? " but its own" : ""),
                     "remove the key, or use bert or roberta");
  }
  for (const auto& [name, size] : job.model.channels) {
    (name == "token_type_ids" ? config["type_vocab_size"] : config["id_channels"][name]) = size;
  }
}

// PEFT adapts only the head of two tied tables, so they differ from then on. Returns whether they were tied.
bool untie_adapted_head(const Job& job, Architecture architecture, nlohmann::json& config) {
  architecture.lora = job.model.lora;
  if (!architecture.head.tied || !architecture.adapts_head()) return false;
  config["tie_word_embeddings"] = false;
  return true;
}

void check_selection(const Job& job, const Architecture& architecture) {
  Architecture all_adapted = architecture;
  all_adapted.frozen.clear();
  all_adapted.lora.targets.clear();
  const ParameterTable table(all_adapted, 1);
  const std::vector<const Parameter*> parameters = table.parameters();

  for (const std::string& target : architecture.lora.targets) {
    const auto is_it = [&](const Parameter* p) {
      return p->is_adapter() && p->experts == 0 && is_target(p->module, target);
    };
    if (std::ranges::any_of(parameters, is_it) || names_experts_or_gates(architecture, target)) continue;
    if (architecture.adapts_head() && is_target(architecture.names.head, target)) continue;
    const std::string first_block = architecture.names.block + "0.";
    std::vector<std::string> known;
    for (const Parameter* p : parameters) {
      if (p->kind == Kind::kAdapterIn && p->module.starts_with(first_block))
        known.push_back(p->module.substr(first_block.size()));
    }
    throw InputError(
        job.place_of("model.lora"),
        fmt::format("the target '{}' is neither a projection of a block nor a decoder's head", shorten(target)),
        fmt::format("name {}, whole or by their last parts", list_of(known, "or")));
  }
  for (const std::string& pattern : architecture.frozen) {
    const auto is_it = [&](const Parameter* p) { return !p->is_adapter() && matches_pattern(p->stored.name, pattern); };
    if (std::ranges::any_of(parameters, is_it)) continue;
    const auto ends_branch = [](const Parameter* p) { return p->site == Site::kBranchEnd && p->kind == Kind::kWeight; };
    throw InputError(job.place_of("model.freeze"), fmt::format("'{}' matches no parameter", shorten(pattern)),
                     fmt::format("match whole parts of names such as {}.weight and {}{}", architecture.names.embedding,
                                 (*std::ranges::find_if(parameters, ends_branch))->stored.name,
                                 architecture.head.tied ? "; the head is the embedding" : ""));
  }

  const ParameterTable chosen(architecture, 1);
  check_experts_dropout(job, chosen);
  const bool has_adapters = std::ranges::any_of(chosen.parameters(), &Parameter::is_adapter);
  if (chosen.trained_count() == 0 || (architecture.lora && !has_adapters)) {
    throw InputError(job.place_of("model.freeze"),
                     architecture.lora ? "it freezes every target of model.lora" : "it freezes every parameter",
                     "remove a pattern, or add one with a leading '!' for what should train");
  }
}

void check_decay_patterns(const Job& job, const Architecture& architecture) {
  const ParameterTable table(architecture, 1);
  for (const std::string& pattern : architecture.undecayed) {
    const auto is_it = [&](const Parameter* p) { return matches_pattern(p->stored.name, pattern); };
    if (std::ranges::any_of(table.parameters(), is_it)) continue;
    throw InputError(job.place_of("optimizer.no_decay"), fmt::format("'{}' matches no parameter", shorten(pattern)),
                     fmt::format("match whole parts of names such as {}.weight", architecture.names.embedding));
  }
}

// What trains, and how it starts.
void select_weights(const Job& job, bool has_head, Architecture& a) {
  const ModelSection& asked = job.model;
  a.frozen = asked.freeze;
  a.undecayed = job.optimizer.no_decay;
  apply_expert_keys(job, a);
  if (a.lora || !a.frozen.empty()) check_selection(job, a);
  if (has_head && !a.undecayed.empty()) check_decay_patterns(job, a);
  if (!asked.pretrained && !a.initialiser.unknown_kind.empty()) {
    throw InputError(a.initialiser.unknown_kind, "this way to initialise a model is not supported",
                     "set its name to kaiming_normal_, baseline_ or small_init_, with no other options than init_std");
  }
}

bool can_export_adapter(const Job& job, const Architecture& architecture) {
  const auto has_adapters_to_save = [&] {
    const ParameterTable table(architecture, 1);
    return std::ranges::any_of(adapter_tensors(architecture, table),
                               [](const NamedTensor& tensor) { return tensor.parts[0]->kind == Kind::kAdapterIn; });
  };
  const auto trains_bare_tensor = [&] {
    return std::ranges::any_of(ParameterTable(architecture, 1).parameters(), [](const Parameter* p) {
      return p->trains && !p->is_adapter() && (p->is_bare() || p->site == Site::kRouter);
    });
  };
  const bool has_own_channels = architecture.channels.size() > 1;
  const std::string_view obstacle =
      !architecture.lora      ? "the job has no model.lora"
      : !job.model.pretrained ? "model.init is random, so no file holds its base model"
      : has_own_channels      ? "PEFT knows nothing of the model's id channels"
      : architecture.has_new_tokens && architecture.adapts_head()
          ? "PEFT would not restore the new rows of an adapted head"
      : !has_adapters_to_save() ? "every projection that has one also trains in full"
      : trains_bare_tensor()    ? "PEFT saves whole modules beside adapters, and a tensor that trains is not one"
                                : "";
  if (job.model.export_lora.value_or(LoraExport::kMerged) != LoraExport::kMerged && !obstacle.empty()) {
    throw InputError(job.place_of("export.lora"), fmt::format("there can be no adapter: {}", obstacle),
                     "set it to auto or merged");
  }
  return obstacle.empty();
}

// A tokenizer that cannot be read is reported once a row needs it, so that a plan can do without.
bool adds_pad_token(const Job& job, const std::function<const Tokenizer&()>& tokenizer) {
  if (job.model.pad_token.empty()) return false;
  try {
    const int32_t last = tokenizer().size() - 1;
    return tokenizer().pad() == last && tokenizer().token_id(job.model.pad_token) == last;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

bool has_whole_config(const Job& job) { return changes_of(job).contains("model_type"); }

bool resizes_vocabulary(const Job& job) { return sets_vocabulary(changes_of(job)) && !has_whole_config(job); }

Json read_source_config(const Job& job, const std::optional<fs::path>& config_file) {
  if (config_file)
    return Json::read(*config_file, "correct the value, or use the config.json that came with the weights");
  return Json::parse(job.model.config, job.place_of("model.config"), "correct the value");
}

ModelConfig describe_model(const Job& job, const Json& file, const Classes& classes,
                           const std::function<const Tokenizer&()>& tokenizer, ModelOrigin* origin, ModelUse use) {
  const bool has_head = use != ModelUse::kEmbed;
  const ModelSection& asked = job.model;
  const nlohmann::json changes = changes_of(job);
  const bool is_whole = has_whole_config(job);
  if (!file.is_object()) read_model_config(file);  // which says so
  if (is_whole && asked.pretrained) check_same_shape(job, file);
  nlohmann::json config = with_changes(file.raw(), changes);
  keep_resumed_rope(job, changes, config);
  if (origin != nullptr && origin->is_untied_by_adapter()) config["tie_word_embeddings"] = false;
  if (is_whole) log_changed_values(file.raw(), config);
  const bool own_vocabulary = !asked.pretrained && !asked.tokenizer.empty() && !sets_vocabulary(changes);
  if (own_vocabulary && !sets_vocabulary(config)) text_config(config)["vocab_size"] = tokenizer().size();
  const auto read = [&] { return config == file.raw() ? read_model_config(file) : read_changed(config, file.place()); };

  const Architecture before = read().architecture;
  if (!changes.empty() && !is_whole) check_changes(job, changes, file.raw());
  const bool has_classifier = job.objective.settings().has_classifier();
  if (asked.pretrained && !before.head.fills_masks && has_head && !has_classifier) refuse_scoring_head(file);
  check_objective_suits(job, before);
  add_channels(job, before, config);
  describe_quantization(job, before, origin, use == ModelUse::kPlan, config);
  const bool unties = untie_adapted_head(job, before, config);
  const bool adds_tokens = !asked.added_tokens.empty() || adds_pad_token(job, tokenizer);
  if (own_vocabulary && before.head.fills_masks) {
    config["vocab_size"] = tokenizer().size();
    const std::optional<int32_t> pad = tokenizer().pad();
    if (!changes.contains("pad_token_id") && (pad || before.first_position == 0))
      config["pad_token_id"] = pad ? nlohmann::json(*pad) : nlohmann::json();
  } else if (adds_tokens && tokenizer().size() > before.vocabulary) {
    text_config(config)["vocab_size"] = tokenizer().size();
  }

  ModelConfig model = read();
  Architecture& a = model.architecture;
  if (!has_head) remove_head(a);
  if (has_classifier && asked.pretrained && !classes.are_sources && scoring_class(file))
    log::warning("the model's own head is for other classes, or for another order of them, so it starts afresh");
  if (has_classifier) make_classifier(job, classes, tokenizer, config, model);
  // As in TRL: a text's score is compared with another, made at another time, and would otherwise be noise.
  if (job.objective.settings().takes_pairs() || job.objective.name == ObjectiveSection::Name::kGrpo) remove_dropout(a);
  const int64_t stored = stored_vocabulary(file, changes, before);
  if (a.vocabulary != stored)
    log::info("the vocabulary goes from {} ids to {}", format_count(stored), format_count(a.vocabulary));
  if (asked.pretrained && a.vocabulary > stored) a.stored_vocabulary = stored;
  if (asked.pretrained && changes.contains("tie_word_embeddings"))
    a.stored_tied = file["tie_word_embeddings"].boolean_or(true);
  a.stored_tied |= unties;
  // From the keys alone, so that it also holds for the changed config that a checkpoint keeps.
  a.has_new_tokens = adds_tokens || resizes_vocabulary(job);
  if (asked.extrapolate && a.can_extrapolate())
    a.max_positions = std::max(a.max_positions, job.data.max_length.value_or(0));
  for (IdChannel& channel : std::span(a.channels).subspan(a.channels.empty() ? 0 : 1))
    channel.is_new = !file["id_channels"][channel.name];
  a.lora = asked.lora;
  choose_packing(job, origin, /*only_runs=*/use == ModelUse::kGenerate || use == ModelUse::kEmbed, a);
  if (a.lora.only_runs) return model;
  select_weights(job, has_head, a);
  if (can_export_adapter(job, a)) model.adapter_base = origin != nullptr ? origin->base_name() : asked.source;
  return model;
}

void log_what_trains(const Architecture& architecture) {
  if (!architecture.lora && architecture.frozen.empty()) return;
  const ParameterTable table(architecture, 1);
  const int64_t rows = std::ssize(architecture.lora.tokens);
  log::info("{} of {} parameters train{}", format_count(table.trained_count()), format_count(table.parameter_count()),
            rows > 0 ? ", with the rows of " + count_of(rows, "token") : "");
}

}  // namespace trireme
