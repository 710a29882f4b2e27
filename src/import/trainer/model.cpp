#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/strings.h"
#include "base/wording.h"
#include "import/peft_behaviour.h"
#include "import/trainer/defaults.h"
#include "import/trainer/sections.h"
#include "import/words.h"

namespace trireme::import::trainer {
namespace {

std::string source_of(Translation& t, const Entry& name) {
  const std::string source = folder_or_hub_name(name.text());
  const std::string revision = t["model_revision"].text("main");
  return source.starts_with('/') || revision == "main" ? source : source + "@" + revision;
}

// --model_type gpt2 --config_overrides n_embd=64,n_layer=2
void translate_new_config(Translation& t) {
  const Entry overrides = t["config_overrides"];
  Yaml::Entries config = {{"model_type", t["model_type"].text()}};
  for (const std::string& change : words_in(overrides)) {
    const size_t equals = change.find('=');
    if (equals == std::string::npos) {
      overrides.refuse(fmt::format("'{}' is not key=value", shorten(change)), "write it as n_embd=64,n_layer=2");
    } else {
      config.emplace_back(change.substr(0, equals), Yaml::verbatim(parse_value(change.substr(equals + 1), "").json()));
    }
  }
  t.set("model.config", Yaml::map(config), overrides ? overrides : t["model_type"]);
  t.set("model.init", "random", t["model_type"]);
}

struct LoraDefaults {
  std::string_view owner;
  int64_t rank;
  std::optional<double> alpha;  // or twice the rank
  double dropout;
  bool targets_all;  // or q_proj and v_proj
};

LoraDefaults defaults_of(Translation& t, Script script) {
  if (script == Script::kLlamaFactory) return {"LLaMA-Factory", 8, std::nullopt, 0, true};
  if (t["use_peft"]) return {"TRL", 16, 32, 0.05, false};
  return {"PEFT", 8, 8, 0, false};
}

bool asks_for_lora(Translation& t, Script script, bool has_settings) {
  if (script == Script::kLlamaFactory) {
    const Entry type = t["finetuning_type"];
    if (type.text() != "freeze") return type.choice("lora full", "lora") == "lora";
    type.refuse("'freeze' counts blocks from the end of a model that is not read yet",
                "use --finetuning_type full, and name the frozen blocks as in 'model.freeze=[\"layers.[0-9]\"]'");
    return false;
  }
  const Entry asked = one_of(t, {"use_peft", "use_lora", "lora_enable", "use_peft_lora"});
  return asked.flag(has_settings);
}

// `parameters` are tensors that are no Linear: the experts' stacks, or a router's weight.
Yaml lora_targets(const Entry& targets, const Entry& parameters, bool all_by_default) {
  std::vector<std::string> names = words_in(targets);
  if (names.empty() && !parameters) return all_by_default ? Yaml("all") : Yaml::list({"q_proj", "v_proj"});
  if (!names.empty() && (names[0] == "all" || names[0] == "all-linear")) {
    if (parameters)
      parameters.refuse("it cannot be added to all-linear", "list the modules, as q_proj k_proj v_proj o_proj");
    return "all";
  }
  for (std::string name : words_in(parameters)) {
    if (name.ends_with(".weight")) name.resize(name.rfind('.'));
    names.push_back(name == "down_proj" ? "experts." + name : name);
  }
  return Yaml::list({names.begin(), names.end()});
}

void translate_quantization(Translation& t) {
  const Entry flag = one_of(t, {"load_in_4bit", "q_lora", "use_4bit_quantization"});
  const Entry bits = one_of(t, {"quantization_bit", "bits"});
  const Entry method = t["quantization_method"];
  const Entry type = one_of(t, {"quantization_type", "bnb_4bit_quant_type", "quant_type"});
  const Entry twice = one_of(t, {"double_quantization", "double_quant", "use_bnb_nested_quant", "use_nested_quant",
                                 "bnb_4bit_use_double_quant"});
  const std::string width = lower_case(bits.text("none"));
  if (width != "4" && width != "16" && width != "32" && width != "none")
    bits.refuse(bits.shown() + " is refused: weights are quantised only to NF4", "set it to 4, or remove it");
  if (!flag.flag() && width != "4") {
    for (const Entry& idle : {method, type, twice}) idle.has_no_effect();
    return;
  }
  method.choice("bnb bitsandbytes", "bnb");
  if (type.text("nf4") != "nf4")
    type.refuse(type.shown() + " is refused: weights are quantised only to NF4", "set it to nf4");
  t.set("model.quantize", "nf4", flag ? flag : bits);
  // LLaMA-Factory's default is on, and TRL's is off.
  if (!twice.flag(static_cast<bool>(bits)))
    t.differs("the blocks' scales are quantised too (double quantisation), which the job does not ask for");
}

void translate_balancing(Translation& t) {
  if (const Entry weight = one_of(t, {"router_aux_loss_coef", "moe_aux_loss_coef"})) {
    t.set("model.balancing_loss", weight.number(), weight);
  } else if (has_trl_flags(t.document())) {
    t.set("model.balancing_loss", "always", "TRL adds it for any model with experts");
  }
}

}  // namespace

void translate_model(Translation& t) {
  const Entry name = one_of(t, {"model_name_or_path", "model_id"});
  const Entry config = t["config_name"];
  if (name) {
    t.set("model.source", source_of(t, name), name);
    if (config && config.text() != name.text())
      contradict(config, name, "remove --config_name, and change the model's config with model.config.KEY=VALUE");
    if (t["train_from_scratch"].flag()) t.set("model.init", "random", t["train_from_scratch"]);
    t["model_type"].has_no_effect();
  } else if (config) {
    t.set("model.source", source_of(t, config), config);
    t.set("model.init", "random", config, "a config with no weights");
    t["model_type"].has_no_effect();
  } else if (t["model_type"]) {
    translate_new_config(t);
  } else {
    t.cannot_run(name, "it is not set", "add it to the flags, or add model.source=FOLDER", "model.source");
  }
  if (const Entry tokenizer = one_of(t, {"tokenizer_name", "tokenizer_name_or_path"}))
    t.set("model.tokenizer", source_of(t, tokenizer), tokenizer);
  translate_quantization(t);
  translate_balancing(t);
}

bool translate_lora(Translation& t, Script script) {
  const Entry rank = one_of(t, {"lora_r", "lora_rank"});
  const Entry alpha = t["lora_alpha"];
  const Entry dropout = t["lora_dropout"];
  const Entry targets = one_of(t, {"lora_target_modules", "target_modules", "lora_target"});
  const Entry parameters = t["lora_target_parameters"];
  const Entry whole = one_of(t, {"lora_modules_to_save", "modules_to_save", "additional_target"});
  const Entry rslora = t["use_rslora"];
  if (!asks_for_lora(t, script, rank || alpha || dropout || targets)) {
    for (const Entry& idle : {rank, alpha, dropout, targets, parameters, whole, rslora}) idle.has_no_effect();
    return false;
  }

  const LoraDefaults defaults = defaults_of(t, script);
  const int64_t size = rank.integer(defaults.rank, 1);
  t.set("model.lora",
        Yaml::map({{"rank", size},
                   {"alpha", alpha.number(defaults.alpha.value_or(2.0 * static_cast<double>(size)))},
                   {"dropout", dropout.number(defaults.dropout)},
                   {"rslora", rslora.flag()},
                   {"targets", lora_targets(targets, parameters, defaults.targets_all)}}),
        rank);
  keep_to_adapters(t, rank, (t["model_name_or_path"] || t["model_id"]) && !t["train_from_scratch"].flag());
  t.differs("the adapters' first values and their dropout are drawn from train.seed, not by PyTorch");
  std::vector<std::string> absent;
  for (const Entry& entry : {rank, alpha, dropout, targets}) {
    if (!entry) absent.push_back(entry.key());
  }
  if (script != Script::kLlamaFactory && !absent.empty()) {
    t.differs(fmt::format("the script's own defaults are not known, so those of {} for a Llama stand in for {}",
                          defaults.owner, list_of(absent)));
  }

  std::vector<Yaml> trained;
  for (const std::string& module : words_in(whole)) trained.emplace_back("!" + module);
  if (!trained.empty()) t.set("model.freeze", Yaml::list(trained), whole, "these train in full");
  untie_saved_tables(t, whole, words_in(whole));
  return true;
}

}  // namespace trireme::import::trainer
