// MPT as LLM Foundry computes it. Transformers' port covers part of that, and has other defaults.

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

TensorNames mpt_names() {
  return {.base = "transformer.",
          .embedding = "transformer.wte",
          .positions = "transformer.wpe",
          .final_norm = "transformer.norm_f",
          .head = "lm_head",
          .block = "transformer.blocks.",
          .attention_norm = "norm_1",
          .query = "attn.Wqkv",
          .key = "attn.Wqkv",
          .value = "attn.Wqkv",
          .attention_out = "attn.out_proj",
          .mlp_norm = "norm_2",
          .gate = "ffn.gate_proj",
          .up = "ffn.up_proj",
          .down = "ffn.down_proj"};
}

void refuse_other_arithmetic(const Json& config) {
  const Json attention = config["attn_config"];
  for (const char* key : {"qk_ln", "qk_gn"}) {
    if (attention[key].boolean_or(false)) refuse_feature(attention[key], "a LayerNorm on queries and keys");
  }
  if (attention["prefix_lm"].boolean_or(false)) refuse_feature(attention["prefix_lm"], "a prefix LM's mask");
  if (!attention["fused_qkv"].boolean_or(true)) refuse_feature(attention["fused_qkv"], "separate Wq, Wk and Wv");
  if (attention["kv_dim"]) refuse_feature(attention["kv_dim"], "cross-attention");
  if (const Json scale = attention["attn_temperature_tuning"]["attn_scale"]; scale.number_or(0) != 0)
    refuse_feature(scale, "a temperature that depends on the position");
  for (const Json& cap : {attention["attn_logit_softcapping"], config["final_logit_softcapping"]}) {
    if (cap) refuse_feature(cap, "soft-capping");
  }
  if (config["embedding_fraction"].number_or(1) != 1)
    refuse_feature(config["embedding_fraction"], "a scaled gradient for the embedding");
  if (config["block_overrides"]) refuse_feature(config["block_overrides"], "blocks that differ");
}

// Between powers of two, the slopes of the next one are taken alternately.
std::vector<float> alibi_slopes(int64_t heads, double bias_max) {
  const auto whole = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(heads)));
  std::vector<float> slopes;
  for (int64_t head = 0; head < heads; ++head) {
    const int64_t step = whole == heads ? head + 1 : (head < whole / 2 ? 2 * head + 2 : 2 * head - whole + 1);
    slopes.push_back(static_cast<float>(std::exp2(-static_cast<double>(step) * bias_max / static_cast<double>(whole))));
  }
  return slopes;
}

// Both of Foundry's implementations pair a head's halves, as Llama does.
Rope read_plain_rope(const Json& attention, const Architecture& a) {
  const bool from_transformers = attention["rope_impl"].string_or("dail") == "hf";
  const Json scaling = attention[from_transformers ? "rope_hf_config" : "rope_dail_config"]["type"];
  if (scaling && scaling.string() != (from_transformers ? "no_scaling" : "original"))
    refuse_feature(scaling, "scaled rotary positions in MPT");
  if (a.head_size % 2 != 0)
    attention["rope"].fail(fmt::format("a head of {} features has no pairs to turn", a.head_size));
  const double base = attention["rope_theta"].number_or(1e4);
  if (base <= 0) attention["rope_theta"].fail(fmt::format("{} is not above 0", base));
  Rope rope{.max_positions = a.max_positions};
  for (int64_t i = 0; i < a.head_size; i += 2)
    rope.frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(a.head_size)));
  return rope;
}

void read_attention(Architecture& a, const Json& config, bool from_transformers) {
  const Json attention = config["attn_config"];
  const std::string type = attention["attn_type"].string_or("multihead_attention");
  const bool grouped = type == "grouped_query_attention";
  if (!grouped && type != "multihead_attention" && type != "multiquery_attention")
    refuse_feature(attention["attn_type"], "another kind of attention");
  a.key_heads = grouped ? read_size(attention["kv_n_heads"]) : (type == "multihead_attention" ? a.heads : 1);
  read_head_size(a, config["n_heads"], attention["kv_n_heads"]);
  if (config["head_dim"].integer_or(a.head_size) != a.head_size)
    refuse_feature(config["head_dim"], "a head size other than d_model / n_heads in MPT");

  a.dropout.attention = read_rate(attention["attn_pdrop"], 0);
  if (attention["softmax_scale"]) a.score_scale = read_scale(attention["softmax_scale"], 1);
  if (attention["clip_qkv"].number_or(0) != 0) a.qkv_limit = read_scale(attention["clip_qkv"], 1);
  // The window does not count the query's own position.
  if (const Json window = attention["sliding_window_size"]; window.integer_or(-1) != -1)
    a.windows.assign(a.blocks, read_size(window) + 1);
  const bool rotary = attention["rope"].boolean_or(false);
  if (rotary) a.rope = read_plain_rope(attention, a);
  const bool learned = !rotary && config["learned_pos_emb"].boolean_or(true);
  if (attention["alibi"].boolean_or(from_transformers)) {
    a.alibi_slopes = alibi_slopes(a.heads, read_scale(attention["alibi_bias_max"], 8));
  } else if (learned) {
    a.learned_positions = a.max_positions;
  }
}

void read_mlp(Architecture& a, const Json& config) {
  const Json mlp = config["ffn_config"];
  const std::string type = mlp["ffn_type"].string_or("mptmlp");
  a.gated = type == "mptglu";
  if (!a.gated && type != "mptmlp") refuse_feature(mlp["ffn_type"], "another kind of MLP");
  a.activation = read_activation(mlp["ffn_act_fn"]["name"], "gelu");
  if (a.activation == op::Function::kGelu && mlp["ffn_act_fn"]["approximate"].string_or("none") == "tanh")
    a.activation = op::Function::kGeluTanh;

  const double width = static_cast<double>(a.width) * read_scale(config["expansion_ratio"], 4);
  if (!mlp["ffn_hidden_size"] && std::abs(width - std::round(width)) > 1e-6 * width)
    config["expansion_ratio"].fail(fmt::format("it gives an MLP of width {}, which is not whole", width));
  a.mlp_width = read_size(mlp["ffn_hidden_size"], std::llround(width));
}

Initialiser read_initialiser(const Architecture& a, const Json& config, bool from_transformers) {
  const Json init = config["init_config"];
  if (!init && from_transformers) return {.deviation = read_scale(config["initializer_range"], 0.02)};

  Initialiser initialiser;
  const std::string name = init["name"].string_or("kaiming_normal_");
  const bool plain_kaiming =
      init["fan_mode"].string_or("fan_in") == "fan_in" && init["init_nonlinearity"].string_or("relu") == "relu";
  if (name == "kaiming_normal_" && plain_kaiming) {
    initialiser = {.deviation = std::sqrt(2.0F), .by_fan_in = true};
  } else if (name == "baseline_") {
    initialiser.deviation = read_scale(init["init_std"], 0.02);
  } else if (name == "small_init_") {
    initialiser.deviation = std::sqrt(0.4F / static_cast<float>(a.width));
  }
  const Json divides = init["init_div_is_residual"];
  if (divides.shown() != "false") initialiser.residual_gain = 1 / std::sqrt(2 * static_cast<float>(a.blocks));
  const bool own_divisor = divides && divides.shown() != "true" && divides.shown() != "false";
  if (initialiser.deviation == 0 || own_divisor || init["emb_init_std"] || init["emb_init_uniform_lim"])
    initialiser.unknown_kind = init.place();
  return initialiser;
}

Architecture read_as_foundry(const Json& config) {
  refuse_other_arithmetic(config);
  // Transformers leaves its own defaults out of what it saves. Foundry's files point to Foundry's code.
  const bool from_transformers = config["transformers_version"] && !config["auto_map"];
  const bool biased = !config["no_bias"].boolean_or(from_transformers);
  const bool attention_biased = config["attention_bias"].boolean_or(biased);
  const std::string norm = config["norm_type"].string_or("layernorm");
  const bool centred = norm == "layernorm" || norm == "low_precision_layernorm";
  if (!centred && norm != "rmsnorm" && norm != "low_precision_rmsnorm" && norm != "triton_rmsnorm")
    refuse_feature(config["norm_type"], "another kind of norm");

  Architecture a{
      .names = mpt_names(),
      .vocabulary = read_size(config["vocab_size"], 50368),
      .width = read_size(config["d_model"], 2048),
      .blocks = read_block_count(config["n_layers"], 24),
      .heads = read_size(config["n_heads"], 16),
      .max_positions = read_size(config["max_seq_len"], 2048),
      .norm_epsilon = read_scale(config["norm_eps"], read_scale(config["layer_norm_epsilon"], 1e-5)),
      .centred_norm = centred,
      .bias = {attention_biased, attention_biased, biased, biased && centred},
      .dropout = {.embedding = read_rate(config["emb_pdrop"], 0), .residual = read_rate(config["resid_pdrop"], 0)},
      .tied_head = config["tie_word_embeddings"].boolean_or(true)};
  read_attention(a, config, from_transformers);
  read_mlp(a, config);
  const Json scale = config["logit_scale"];
  const bool by_width = scale.is_string() && scale.string() == "inv_sqrt_d_model";
  a.logit_scale = by_width ? 1 / std::sqrt(static_cast<float>(a.width)) : read_scale(scale, 1);
  a.initialiser = read_initialiser(a, config, from_transformers);
  return a;
}

// The model that Transformers' port builds from the config. It ignores every key but these, and always has ALiBi and
// no biases.
Architecture read_as_port(const Json& config) {
  nlohmann::json port = {{"no_bias", true}, {"attn_config", {{"alibi", true}}}};
  for (const char* key :
       {"vocab_size", "d_model", "n_layers", "n_heads", "max_seq_len", "layer_norm_epsilon", "tie_word_embeddings"})
    port[key] = config[key].raw();
  for (const char* key : {"softmax_scale", "clip_qkv"}) port["attn_config"][key] = config["attn_config"][key].raw();
  return read_as_foundry(Json::parse(port.dump(), config.place(), "correct the value"));
}

}  // namespace

Architecture read_mpt(const Json& config) {
  Architecture a = read_as_foundry(config);
  a.runs_in_transformers = infers_alike(a, read_as_port(config));
  return a;
}

}  // namespace trireme
