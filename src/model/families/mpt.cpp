// MPT as LLM Foundry computes it. Transformers' port covers part of that, and has other defaults.

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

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
Rope read_plain_rope(const Json& attention, int64_t head_size, int64_t max_positions) {
  const bool from_transformers = attention["rope_impl"].string_or("dail") == "hf";
  const Json scaling = attention[from_transformers ? "rope_hf_config" : "rope_dail_config"]["type"];
  if (scaling && scaling.string() != (from_transformers ? "no_scaling" : "original"))
    refuse_feature(scaling, "scaled rotary positions in MPT");
  if (head_size % 2 != 0) attention["rope"].fail(fmt::format("a head of {} features has no pairs to turn", head_size));
  const double base = attention["rope_theta"].number_or(1e4);
  if (base <= 0) attention["rope_theta"].fail(fmt::format("{} is not above 0", base));
  return {.frequencies = plain_frequencies(base, head_size), .max_positions = max_positions};
}

AttentionSpec read_mpt_attention(const Architecture& model, const Json& config, bool from_transformers, bool biased) {
  const Json attention = config["attn_config"];
  const std::string type = attention["attn_type"].string_or("multihead_attention");
  const bool grouped = type == "grouped_query_attention";
  if (!grouped && type != "multihead_attention" && type != "multiquery_attention")
    refuse_feature(attention["attn_type"], "another kind of attention");
  AttentionSpec a{.modules = AttentionSpec::Modules{"attn.Wqkv", "attn.Wqkv", "attn.Wqkv", "attn.out_proj"},
                  .heads = read_size(config["n_heads"], 16),
                  .dropout = read_rate(attention["attn_pdrop"], 0)};
  a.qkv_bias = a.out_bias = config["attention_bias"].boolean_or(biased);
  a.kv_heads = grouped ? read_size(attention["kv_n_heads"]) : (type == "multihead_attention" ? a.heads : 1);
  read_head_size(a, model.width, config["n_heads"], attention["kv_n_heads"]);
  if (config["head_dim"].integer_or(a.head_size) != a.head_size)
    refuse_feature(config["head_dim"], "a head size other than d_model / n_heads in MPT");

  if (attention["softmax_scale"]) a.scale = read_scale(attention["softmax_scale"], 1);
  if (attention["clip_qkv"].number_or(0) != 0) a.qkv_limit = read_scale(attention["clip_qkv"], 1);
  // The window does not count the query's own position.
  if (const Json window = attention["sliding_window_size"]; window.integer_or(-1) != -1)
    a.window = read_size(window) + 1;
  if (attention["rope"].boolean_or(false)) a.rope = read_plain_rope(attention, a.head_size, model.max_positions);
  if (attention["alibi"].boolean_or(from_transformers))
    a.alibi_slopes = alibi_slopes(a.heads, read_scale(attention["alibi_bias_max"], 8));
  return a;
}

MlpSpec read_mlp(const Json& config, int64_t stream_width, bool biased) {
  const Json ffn = config["ffn_config"];
  const std::string type = ffn["ffn_type"].string_or("mptmlp");
  if (type != "mptglu" && type != "mptmlp") refuse_feature(ffn["ffn_type"], "another kind of MLP");
  MlpSpec mlp{.modules = MlpSpec::Modules{type == "mptglu" ? "ffn.gate_proj" : "", "ffn.up_proj", "ffn.down_proj"},
              .activation = read_activation(ffn["ffn_act_fn"]["name"], "gelu"),
              .bias = biased};
  if (mlp.activation == op::Function::kGelu && ffn["ffn_act_fn"]["approximate"].string_or("none") == "tanh")
    mlp.activation = op::Function::kGeluTanh;

  const double width = static_cast<double>(stream_width) * read_scale(config["expansion_ratio"], 4);
  if (!ffn["ffn_hidden_size"] && std::abs(width - std::round(width)) > 1e-6 * width)
    config["expansion_ratio"].fail(fmt::format("it gives an MLP of width {}, which is not whole", width));
  mlp.width = read_size(ffn["ffn_hidden_size"], std::llround(width));
  return mlp;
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
  if (divides.shown() != "false") initialiser.residual_gain = 1 / std::sqrt(2 * static_cast<float>(a.depth()));
  const bool own_divisor = divides && divides.shown() != "true" && divides.shown() != "false";
  if (initialiser.deviation == 0 || own_divisor || init["emb_init_std"] || init["emb_init_uniform_lim"])
    initialiser.unknown_kind = init.place();
  return initialiser;
}

Architecture read_as_foundry(const Json& config, const std::string& base) {
  refuse_other_arithmetic(config);
  // Transformers leaves its own defaults out of what it saves. Foundry's files point to Foundry's code.
  const bool from_transformers = config["transformers_version"] && !config["auto_map"];
  const bool biased = !config["no_bias"].boolean_or(from_transformers);
  const std::string norm = config["norm_type"].string_or("layernorm");
  const bool centred = norm == "layernorm" || norm == "low_precision_layernorm";
  if (!centred && norm != "rmsnorm" && norm != "low_precision_rmsnorm" && norm != "triton_rmsnorm")
    refuse_feature(config["norm_type"], "another kind of norm");

  const float epsilon = read_scale(config["norm_eps"], read_scale(config["layer_norm_epsilon"], 1e-5));
  Architecture a{.names = TensorNames{.base = base,
                                      .block = base + "blocks.",
                                      .embedding = base + "wte",
                                      .positions = base + "wpe",
                                      .head = "lm_head"},
                 .vocabulary = read_size(config["vocab_size"], 50368),
                 .width = read_size(config["d_model"], 2048),
                 .max_positions = read_size(config["max_seq_len"], 2048),
                 .embedding_dropout = read_rate(config["emb_pdrop"], 0),
                 .final_norm = NormSpec{base + "norm_f", epsilon, centred, biased && centred},
                 .head = {.tied = config["tie_word_embeddings"].boolean_or(true)}};
  const AttentionSpec attention = read_mpt_attention(a, config, from_transformers, biased);
  if (!attention.rope && attention.alibi_slopes.empty() && config["learned_pos_emb"].boolean_or(true))
    a.learned_positions = a.max_positions;
  const MlpSpec mlp = read_mlp(config, a.width, biased);
  const float dropout = read_rate(config["resid_pdrop"], 0);
  const int64_t blocks = read_block_count(config["n_layers"], 24);
  for (int64_t block = 0; block < blocks; ++block) {
    const std::string in = a.names.in_block(block);
    a.blocks.push_back(
        {{{.before = a.final_norm.named(in + "norm_1"), .body = in_block(in, attention), .dropout = dropout},
          {.before = a.final_norm.named(in + "norm_2"), .body = in_block(in, mlp), .dropout = dropout}}});
  }
  const Json scale = config["logit_scale"];
  const bool by_width = scale.is_string() && scale.string() == "inv_sqrt_d_model";
  a.head.scale = by_width ? 1 / std::sqrt(static_cast<float>(a.width)) : read_scale(scale, 1);
  a.initialiser = read_initialiser(a, config, from_transformers);
  return a;
}

// The model that Transformers' port builds from the config. It ignores every key but these, and always has ALiBi and
// no biases.
Architecture read_as_port(const Json& config, const std::string& base) {
  nlohmann::json port = {{"no_bias", true}, {"attn_config", {{"alibi", true}}}};
  for (const char* key :
       {"vocab_size", "d_model", "n_layers", "n_heads", "max_seq_len", "layer_norm_epsilon", "tie_word_embeddings"})
    port[key] = config[key].raw();
  for (const char* key : {"softmax_scale", "clip_qkv"}) port["attn_config"][key] = config["attn_config"][key].raw();
  return read_as_foundry(Json::parse(port.dump(), config.place(), "correct the value"), base);
}

}  // namespace

Architecture read_mpt(const Family::Source& source) {
  Architecture a = read_as_foundry(source.config, source.base);
  a.runs_in_transformers = infers_alike(a, read_as_port(source.config, source.base));
  return a;
}

}  // namespace trireme
