#include "job/model_description.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/wording.h"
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

ModelConfig read_changed(const nlohmann::json& config, const std::string& file) {
  return read_model_config(
      Json::parse(config.dump(), file + ", as the job changes it", "correct the job's `model` keys, or the file"));
}

// `original` after `changes`. Rope's keys change one set of values, however the two spell them.
nlohmann::json with_changes(const nlohmann::json& original, const nlohmann::json& changes) {
  nlohmann::json config = original;
  apply_changes(config, changes);
  if (const auto rope = changed_rope_parameters(original, changes)) set_rope_parameters(config, *rope);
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
  compare("blocks", here.blocks, there.blocks);
  compare("width", here.width, there.width);
  compare("heads", here.heads, there.heads);
  compare("key heads", here.key_heads, there.key_heads);
  compare("head size", here.head_size, there.head_size);
  compare("MLP width", here.mlp_width, there.mlp_width);
  compare("tied head", here.tied_head, there.tied_head);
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

// Dynamic scaling changes the frequencies past the model's length, and a table of positions just ends.
bool can_extrapolate(const Architecture& architecture) {
  return architecture.learned_positions == 0 && architecture.rope.dynamic_factor == 0;
}

// The first release ignored some changes to rope, and its runs go on with the rope that they had.
void keep_resumed_rope(const Job& job, const nlohmann::json& changes, nlohmann::json& config) {
  if (job.model.resumed_config.empty() || !changed_rope_parameters(config, changes)) return;
  const Json saved = Json::parse(job.model.resumed_config, "the checkpoint's config.json", "use an earlier checkpoint");
  set_rope_parameters(config, rope_parameters_of(saved.raw()));
}

void refuse_scoring_head(const Json& file) {
  const std::optional<Json> name = scoring_class(file);
  if (!name) return;
  name->fail(name->shown() + " has a scoring head, and only a language model's head can be trained",
             "give model.source the language model that it was made from");
}

void add_channels(const Job& job, const Architecture& architecture, nlohmann::json& config) {
  if (job.model.channels.empty()) return;
  if (!architecture.masked_lm) {
    throw InputError(job.place_of("model.channels"),
                     fmt::format("a model of type {} has no id channels", architecture.family),
                     "remove the key, or use a masked LM such as bert");
  }
  for (const auto& [name, size] : job.model.channels) {
    (name == "token_type_ids" ? config["type_vocab_size"] : config["id_channels"][name]) = size;
  }
}

void check_selection(const Job& job, const Architecture& architecture) {
  Architecture all_adapted = architecture;
  all_adapted.frozen.clear();
  all_adapted.lora.targets.clear();
  const ParameterTable table(all_adapted, 1);
  const std::vector<const Parameter*> parameters = table.parameters();

  for (const std::string& target : architecture.lora.targets) {
    const auto is_it = [&](const Parameter* p) { return p->is_adapter() && is_target(p->module, target); };
    if (std::ranges::any_of(parameters, is_it)) continue;
    const std::string first_block = architecture.names.block + "0.";
    std::vector<std::string> known;
    for (const Parameter* p : parameters) {
      if (p->kind == Kind::kAdapterIn && p->module.starts_with(first_block))
        known.push_back(p->module.substr(first_block.size()));
    }
    throw InputError(job.place_of("model.lora"),
                     fmt::format("the target '{}' is no projection of a block", shorten(target)),
                     fmt::format("name {}, whole or by their last parts", list_of(known, "or")));
  }
  for (const std::string& pattern : architecture.frozen) {
    const auto is_it = [&](const Parameter* p) { return !p->is_adapter() && matches_pattern(p->stored.name, pattern); };
    if (std::ranges::any_of(parameters, is_it)) continue;
    const TensorNames& names = architecture.names;
    throw InputError(job.place_of("model.freeze"), fmt::format("'{}' matches no parameter", shorten(pattern)),
                     fmt::format("match whole parts of names such as {}.weight and {}0.{}.weight{}", names.embedding,
                                 names.block, names.down, architecture.tied_head ? "; the head is the embedding" : ""));
  }

  const ParameterTable chosen(architecture, 1);
  const bool has_adapters = std::ranges::any_of(chosen.parameters(), &Parameter::is_adapter);
  if (chosen.trained_count() == 0 || (architecture.lora && !has_adapters)) {
    throw InputError(job.place_of("model.freeze"),
                     architecture.lora ? "it freezes every target of model.lora" : "it freezes every parameter",
                     "remove a pattern, or add one with a leading '!' for what should train");
  }
  log::info("{} of {} parameters train", format_count(chosen.trained_count()), format_count(chosen.parameter_count()));
}

bool can_export_adapter(const Job& job, const Architecture& architecture) {
  const auto has_adapters_to_save = [&] {
    const ParameterTable table(architecture, 1);
    return std::ranges::any_of(adapter_tensors(architecture, table),
                               [](const NamedTensor& tensor) { return tensor.parts[0]->kind == Kind::kAdapterIn; });
  };
  const bool has_own_channels = architecture.channels.size() > 1;
  const std::string_view obstacle = !architecture.lora        ? "the job has no model.lora"
                                    : !job.model.pretrained   ? "model.init is random, so no file holds its base model"
                                    : has_own_channels        ? "PEFT knows nothing of the model's id channels"
                                    : !has_adapters_to_save() ? "every projection that has one also trains in full"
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

bool resizes_vocabulary(const Job& job) { return changes_of(job).contains("vocab_size") && !has_whole_config(job); }

Json read_source_config(const Job& job, const std::optional<fs::path>& config_file) {
  if (config_file)
    return Json::read(*config_file, "correct the value, or use the config.json that came with the weights");
  return Json::parse(job.model.config, job.place_of("model.config"), "correct the value");
}

ModelConfig describe_model(const Job& job, const Json& file, const std::function<const Tokenizer&()>& tokenizer,
                           ModelOrigin* origin) {
  const ModelSection& asked = job.model;
  const nlohmann::json changes = changes_of(job);
  const bool is_whole = has_whole_config(job);
  if (!file.is_object()) read_model_config(file);  // which says so
  if (is_whole && asked.pretrained) check_same_shape(job, file);
  nlohmann::json config = with_changes(file.raw(), changes);
  keep_resumed_rope(job, changes, config);
  if (origin != nullptr && origin->is_untied_by_adapter()) config["tie_word_embeddings"] = false;
  if (is_whole) log_changed_values(file.raw(), config);
  const bool own_vocabulary = !asked.pretrained && !asked.tokenizer.empty() && !changes.contains("vocab_size");
  if (own_vocabulary && !config.contains("vocab_size")) config["vocab_size"] = tokenizer().size();
  const auto read = [&] { return config == file.raw() ? read_model_config(file) : read_changed(config, file.place()); };

  const Architecture before = read().architecture;
  if (!changes.empty() && !is_whole) check_changes(job, changes, file.raw());
  if (asked.pretrained && !before.masked_lm) refuse_scoring_head(file);
  add_channels(job, before, config);
  const bool adds_tokens = !asked.added_tokens.empty() || adds_pad_token(job, tokenizer);
  if (own_vocabulary && before.masked_lm) {
    config["vocab_size"] = tokenizer().size();
    const std::optional<int32_t> pad = tokenizer().pad();
    if (!changes.contains("pad_token_id") && (pad || before.first_position == 0))
      config["pad_token_id"] = pad ? nlohmann::json(*pad) : nlohmann::json();
  } else if (adds_tokens && tokenizer().size() > before.vocabulary) {
    config["vocab_size"] = tokenizer().size();
  }

  ModelConfig model = read();
  Architecture& a = model.architecture;
  const int64_t stored = file["vocab_size"].integer_or(before.vocabulary);
  if (a.vocabulary != stored)
    log::info("the vocabulary goes from {} ids to {}", format_count(stored), format_count(a.vocabulary));
  if (asked.pretrained && a.vocabulary > stored) a.stored_vocabulary = stored;
  if (asked.pretrained && changes.contains("tie_word_embeddings"))
    a.stored_tied = file["tie_word_embeddings"].boolean_or(true);
  // From the keys alone, so that it also holds for the changed config that a checkpoint keeps.
  a.has_new_tokens = adds_tokens || resizes_vocabulary(job);
  if (asked.extrapolate && can_extrapolate(a))
    a.max_positions = std::max(a.max_positions, job.data.max_length.value_or(0));
  for (IdChannel& channel : std::span(a.channels).subspan(a.channels.empty() ? 0 : 1))
    channel.is_new = !file["id_channels"][channel.name];
  a.lora = asked.lora;
  a.frozen = asked.freeze;
  if (a.lora || !a.frozen.empty()) check_selection(job, a);
  if (!asked.pretrained && !a.initialiser.unknown_kind.empty()) {
    throw InputError(a.initialiser.unknown_kind, "this way to initialise a model is not supported",
                     "set its name to kaiming_normal_, baseline_ or small_init_, with no other options than init_std");
  }
  if (can_export_adapter(job, a)) model.adapter_base = origin != nullptr ? origin->base_name() : asked.source;
  return model;
}

}  // namespace trireme
