#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/wording.h"
#include "import/torchtune/builders.h"
#include "import/torchtune/sections.h"

namespace trireme::import::torchtune {
namespace {

bool remove_prefix(std::string_view& name, std::string_view prefix) {
  const bool has_it = name.starts_with(prefix);
  if (has_it) name.remove_prefix(prefix.size());
  return has_it;
}

// One builder makes both kinds of Qwen.
std::string_view qwen_type(const Entry& model, const Builder& builder) {
  const bool is_third = builder.model_type == "qwen3";
  const bool has_norms = model["q_norm"].flag(is_third);
  bool is_known = model["k_norm"].flag(is_third) == has_norms;
  for (const char* bias : {"q_proj_bias", "k_proj_bias", "v_proj_bias"})
    is_known &= model[bias].flag(!is_third) != has_norms;
  if (!is_known) {
    model["q_norm"].refuse("this mix of biases and norms is neither Qwen2 nor Qwen3",
                           "give q, k and v biases and no norms, or q_norm and k_norm and no biases");
  }
  return has_norms ? "qwen3" : "qwen2";
}

Yaml rope_scaling(const Entry& model, const Builder& builder) {
  if (builder.rope_scale == 0) return std::nullopt;
  return Yaml::map({{"rope_type", "llama3"},
                    {"factor", model["scale_factor"].number(builder.rope_scale)},
                    {"low_freq_factor", 1},
                    {"high_freq_factor", 4},
                    {"original_max_position_embeddings", 8192}});
}

// torchtune builds the model from this alone, whatever the checkpoint's config.json says.
Yaml whole_config(const Entry& model, const Builder& builder) {
  const auto size = [&](const char* key, int64_t built_in) {
    return (built_in > 0 ? model[key] : model[key].required("add it: this builder has no size of its own"))
        .integer(std::max<int64_t>(built_in, 1), 1);
  };
  const bool is_qwen = builder.model_type.starts_with("qwen");
  const int64_t width = size("embed_dim", builder.width);
  const int64_t heads = size("num_heads", builder.heads);
  const bool derives_mlp = builder.mlp_width == 0 && builder.model_type == "llama";
  Yaml::Entries config = {
      {"model_type", is_qwen ? qwen_type(model, builder) : builder.model_type},
      {"vocab_size", size("vocab_size", builder.vocabulary)},
      {"hidden_size", width},
      {"intermediate_size", size("intermediate_dim", derives_mlp ? default_mlp_width(width) : builder.mlp_width)},
      {"num_hidden_layers", size("num_layers", builder.blocks)},
      {"num_attention_heads", heads},
      {"num_key_value_heads", size("num_kv_heads", builder.kv_heads > 0 ? builder.kv_heads : heads)},
      {"head_dim", model["head_dim"].integer(builder.head_size > 0 ? builder.head_size : width / heads, 1)},
      {"max_position_embeddings", size("max_seq_len", builder.positions)},
      {"rms_norm_eps", model["norm_eps"].number(builder.epsilon)},
      {"rope_theta", model["rope_base"].number(builder.rope_base)},
      {"rope_scaling", rope_scaling(model, builder)},
      {"attention_dropout", model["attn_dropout"].number()},
      {"tie_word_embeddings", model["tie_word_embeddings"].flag(builder.tied)},
      {"pad_token_id", std::nullopt}};  // its embedding trains like any other
  if (builder.model_type == "mistral") config.emplace_back("sliding_window", std::nullopt);
  if (is_qwen) config.emplace_back("use_sliding_window", false);
  return Yaml::map(config);
}

void translate_builder(Translation& t, const Component& model, std::string_view name, bool has_lora) {
  if (t.override_of("model.source")) {
    for (const Entry& entry : model.section.children()) {
      const bool is_of_lora = entry.name().find("lora") != std::string::npos || entry.name() == "use_dora" ||
                              entry.name() == "quantize_base";
      if (!is_of_lora && entry.name() != model.entry.name()) entry.has_no_effect();
    }
    return t.differs(fmt::format(
        "model.source gives the model's shape and weights, in place of {} and the checkpointer", model.name));
  }
  std::optional<Builder> builder = model.own_name().empty() ? std::nullopt : find_builder(name);
  if (!builder) {
    return model.refuse(why_no_builder(name),
                        "name a builder of Llama, Mistral or Qwen, or give such a model with model.source=FOLDER");
  }
  // These builders do not pass Code Llama's base on.
  if (name.starts_with("code_llama") && (has_lora || is_of_release_0_2(t))) builder->rope_base = 1e4;
  t.set("model.config", whole_config(model.section, *builder), model.entry, model.name);
}

void translate_lora(Translation& t, const Entry& model) {
  std::vector<Yaml> targets;
  const Entry modules = model["lora_attn_modules"];
  for (const Entry& module : modules.children()) {
    const std::string name = module.choice("q_proj k_proj v_proj output_proj");
    targets.emplace_back(name == "output_proj" ? "o_proj" : name);
  }
  if (model["apply_lora_to_mlp"].flag()) targets.insert(targets.end(), {"gate_proj", "up_proj", "down_proj"});
  if (model["apply_lora_to_output"].flag()) targets.emplace_back("lm_head");
  if (targets.empty()) modules.refuse("no projection gets an adapter", "list some, as [q_proj, v_proj]");
  t.set("model.lora",
        Yaml::map({{"rank", model["lora_rank"].integer(8, 1)},
                   {"alpha", model["lora_alpha"].number(16)},
                   {"dropout", model["lora_dropout"].number(is_of_release_0_2(t) ? 0.05 : 0)},
                   {"targets", Yaml::list(targets)}}),
        modules, "with the builder's other LoRA arguments");
  t.differs("the adapters' first values and their dropout are drawn from train.seed, not by PyTorch");
  t.set("model.trainable_tokens", std::nullopt, "only the adapters train");
  const Entry only_adapter = t["save_adapter_weights_only"];
  t.set("export.lora", only_adapter.flag() ? "adapter" : "merged", only_adapter);
  if (!only_adapter.flag()) t.differs("the model is written merged; export.lora=adapter writes the adapter instead");
}

std::string first_weights_file(const Entry& files) {
  files.accept();
  if (files.is_map()) return files["filename_format"].text();
  const std::vector<std::string> names = files.texts();
  return names.empty() ? "" : names.front();
}

void translate_checkpointer(Translation& t) {
  const Component checkpointer(t["checkpointer"]);
  const Entry folder = checkpointer.section["checkpoint_dir"];
  const Entry files = checkpointer.section["checkpoint_files"];
  if (t.override_of("model.source")) {
    folder.has_no_effect();
    return files.has_no_effect();
  }
  const fs::path source = absolute_path(folder.required().text());
  const std::string file = first_weights_file(files);
  const bool is_hugging_face = checkpointer.own_name() == "FullModelHFCheckpointer";
  const bool is_pickled_twin = file.starts_with("pytorch_model");
  if (is_hugging_face && (file.empty() || file.ends_with(".safetensors") || is_pickled_twin)) {
    if (is_pickled_twin)
      t.differs("the weights are read from the safetensors in checkpoint_dir, and not from the pickles");
    return t.set("model.source", source.string(), folder);
  }
  // A download from the Hub has Meta's files in `original`, and the same weights as safetensors above it.
  const std::string better = source.filename() == "original" ? source.parent_path().string() : "FOLDER";
  t.cannot_run(is_hugging_face ? files : checkpointer.entry,
               fmt::format("{} is in a format of PyTorch's, and only safetensors are read",
                           shorten((source / file).string(), 200)),
               fmt::format("give the model in the Hugging Face format with model.source={}", better), "model.source");
  // The file, and not its folder: that is enough for a plan, and no other weights can be taken for it.
  t.set("model.source", (source / file).string(), folder, "to be replaced");
}

}  // namespace

void translate_model(Translation& t) {
  if (t["policy_model"]) return t["checkpointer"].accept();  // which the rules refuse
  const Component model(t["model"]);
  std::string_view name = model.name;
  const bool is_quantised = remove_prefix(name, "qlora_");
  const bool has_lora = is_quantised || remove_prefix(name, "lora_");
  translate_builder(t, model, name, has_lora);
  if (has_lora) {
    translate_lora(t, model.section);
    if (const Entry asked = model.section["quantize_base"]; asked.flag(is_quantised)) {
      t.set("model.quantize", "nf4", asked ? asked : model.entry);
      t.differs("the base is quantised as by bitsandbytes, whose scales differ a little from torchao's");
    }
  } else {
    t["save_adapter_weights_only"].has_no_effect();
  }
  translate_checkpointer(t);
}

}  // namespace trireme::import::torchtune
