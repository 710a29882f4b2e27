#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "import/foundry/sections.h"
#include "import/peft_behaviour.h"

namespace trireme::import::foundry {
namespace {

using Names = std::initializer_list<std::string_view>;

Node scalar(std::string name, std::string text) {
  return {.kind = Node::Kind::kScalar, .name = std::move(name), .text = std::move(text)};
}

void copy_entries(const Entry& from, Names names, Node& to) {
  for (const std::string_view name : names) {
    const Entry entry = from[name];
    if (entry) to.put(*entry.node());
    entry.accept();
  }
}

// The defaults that are written out are those in which other readers of a config differ from Foundry.
Node mpt_config(const Entry& model) {
  Node config;
  for (const Node& usual : {scalar("model_type", "mpt"), scalar("vocab_size", "50368"), scalar("no_bias", "false")})
    config.put(usual);
  copy_entries(model,
               {"d_model", "n_heads", "n_layers", "head_dim", "expansion_ratio", "max_seq_len", "vocab_size",
                "resid_pdrop", "emb_pdrop", "learned_pos_emb", "logit_scale", "no_bias", "attention_bias", "norm_type",
                "norm_eps", "tie_word_embeddings"},
               config);

  Node attention{.name = "attn_config"};
  attention.put(scalar("alibi", "false"));
  copy_entries(model["attn_config"],
               {"attn_type", "kv_n_heads", "attn_pdrop", "clip_qkv", "softmax_scale", "alibi", "alibi_bias_max",
                "sliding_window_size", "rope", "rope_theta", "rope_impl", "rope_dail_config", "rope_hf_config"},
               attention);
  Node mlp{.name = "ffn_config"};
  copy_entries(model["ffn_config"], {"ffn_type", "ffn_hidden_size", "ffn_act_fn"}, mlp);
  model["ffn_config.ffn_type"].choice("mptmlp mptglu");
  Node initialiser{.name = "init_config"};
  copy_entries(model["init_config"], {"name", "init_std", "fan_mode", "init_nonlinearity", "init_div_is_residual"},
               initialiser);
  for (const Node& section : {attention, mlp, initialiser}) {
    if (!section.children.empty()) config.put(section);
  }
  return config;
}

void translate_mpt(Translation& job, const Entry& model) {
  const Node config = mpt_config(model);
  job.set("model.init", "random", model["name"]);
  if (job.override_of("model.source")) {
    job.set("model.extrapolate", true, "the rows keep their length, as with hf_causal_lm");
    job.differs("model.source is given, so its config.json takes the place of the file's MPT");
  } else {
    job.set("model.config", Yaml::verbatim(config.json()), model);
  }
}

// The entries of `section` that change the arithmetic. The others are listed as having no effect.
Node without(const Entry& section, Names idle) {
  Node kept{.kind = Node::Kind::kMap, .name = section.name()};
  for (const Entry& entry : section.children()) {
    if (std::ranges::count(idle, entry.name()) > 0) {
      entry.has_no_effect();
    } else {
      kept.put(*entry.node());
    }
  }
  section.accept();
  return kept;
}

// Foundry's examples give MPT's max_seq_len and attn_impl to other models too. A trained model's length is left to
// model.extrapolate, whatever its type.
void translate_config_overrides(Translation& job, const Entry& overrides, bool pretrained) {
  Node changes = without(
      overrides, {"use_cache", "init_device", "fc_type", "loss_fn", "verbose", "torch_dtype", "use_pad_tok_in_ffn",
                  "activation_checkpointing_target", "_attn_implementation", pretrained ? "max_seq_len" : ""});
  if (const Entry attention = overrides["attn_config"]; attention.is_map())
    changes.put(without(attention, {"attn_impl", "attn_uses_sequence_id"}));
  std::erase_if(changes.children,
                [](const Node& change) { return change.kind == Node::Kind::kMap && change.children.empty(); });
  if (!changes.children.empty()) job.set("model.config", Yaml::verbatim(changes.json()), overrides);
}

void translate_peft(Translation& job, const Entry& peft) {
  peft["peft_type"].choice("LORA lora");
  peft["task_type"].choice("CAUSAL_LM causal_lm");
  const Entry modules = peft["target_modules"];
  Yaml targets = Yaml::list({"q_proj", "v_proj"});
  if (modules.is_list()) {
    const std::vector<std::string> names = modules.texts();
    targets = Yaml::list({names.begin(), names.end()});
  } else if (modules.text() == "all-linear") {
    targets = "all";
  } else if (modules) {
    modules.refuse(fmt::format("{} is a regular expression", modules.shown()), "list the modules, as [q_proj, v_proj]");
  }
  job.set("model.lora",
          Yaml::map({{"rank", peft["r"].integer(8, 1)},
                     {"alpha", peft["lora_alpha"].number(8)},
                     {"dropout", peft["lora_dropout"].number(0)},
                     {"targets", targets},
                     {"rslora", peft["use_rslora"].flag()}}),
          peft);
  job.differs("the adapters' first values and their dropout are drawn from train.seed, not by PyTorch");
}

void translate_hugging_face(Translation& job, const Entry& model) {
  const Entry source = model["pretrained_model_name_or_path"];
  if (source.required("add the model's folder or its name on the Hub"))
    job.set("model.source", folder_or_hub_name(source.text()), source);
  const bool pretrained = model["pretrained"].flag(true);
  job.set("model.init", pretrained ? "pretrained" : "random", model["pretrained"]);
  job.set("model.extrapolate", true, "Transformers takes rows beyond the model's own length");
  if (model["config_overrides"]) translate_config_overrides(job, model["config_overrides"], pretrained);
  if (!model["peft_config"]) return;
  translate_peft(job, model["peft_config"]);
  keep_to_adapters(job, model["peft_config"], pretrained);
}

}  // namespace

Entry separates_documents(Translation& job) {
  return job["model.attn_config.attn_uses_sequence_id"].or_else(
      job["model.config_overrides.attn_config.attn_uses_sequence_id"]);
}

void translate_model(Translation& job) {
  const Entry model = job["model"];
  const std::string name = model["name"].required("set it to hf_causal_lm or mpt_causal_lm").text();
  if (name == "hf_causal_lm") {
    translate_hugging_face(job, model);
  } else if (name == "mpt_causal_lm") {
    translate_mpt(job, model);
  } else {
    if (!name.empty()) {
      model["name"].refuse(fmt::format("{} is not a causal language model that trains here", model["name"].shown()),
                           "use hf_causal_lm or mpt_causal_lm");
    }
    model.accept();
  }
  if (!job["load_path"] && (name == "mpt_causal_lm" || !model["pretrained"].flag(true)))
    job.differs("random weights have the same distribution, but are drawn from train.seed and not by PyTorch");
  if (const Entry dtype = model["master_weights_dtype"]; !dtype.text().empty()) {
    job.differs(fmt::format("master weights stay in fp32, not {}; train.master_dtype=bf16 halves them", dtype.shown()));
  }
}

void translate_tokenizer(Translation& job) {
  const Entry name = job["tokenizer.name"];
  const Entry arguments = job["tokenizer.kwargs"];
  std::string source = name.text();
  if (source == "tiktoken") {
    name.refuse("Foundry's wrapper downloads its vocabulary through Python",
                "save the tokenizer to a folder, and give tokenizer.name=FOLDER");
    arguments.accept();
    return;
  }
  const std::string revision = arguments["revision"].text("main");
  if (revision != "main" && folder_or_hub_name(source) == source && !source.starts_with('/')) source += "@" + revision;
  // Otherwise it is the model's own, also when model.source is replaced.
  const Entry model = job["model.pretrained_model_name_or_path"];
  if (name && (!model || model.node()->text != source)) job.set("model.tokenizer", folder_or_hub_name(source), name);

  if (const Entry added = arguments["additional_special_tokens"]) {
    const std::vector<std::string> tokens = added.texts();
    job.set("model.added_tokens", Yaml::list({tokens.begin(), tokens.end()}), added);
  }
  if (const Entry bos = arguments["add_bos_token"]) job.set("data.bos", bos.flag() ? "always" : "none", bos);
  if (const Entry chat = arguments["chat_template"]) job.set("data.chat_template", chat.text(), chat);
  if (arguments["padding_side"].choice("left right") == "left")
    job.differs("nothing is padded, so a sample's positions start at 0 though padding_side is left");
}

}  // namespace trireme::import::foundry
