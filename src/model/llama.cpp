#include "model/llama.h"

#include <fmt/format.h>

#include "device/ops.h"
#include "model/config.h"

namespace trireme {
namespace {

TensorNames llama_names() {
  return {.embedding = "model.embed_tokens",
          .final_norm = "model.norm",
          .head = "lm_head",
          .block = "model.layers.",
          .attention_norm = "input_layernorm",
          .query = "self_attn.q_proj",
          .key = "self_attn.k_proj",
          .value = "self_attn.v_proj",
          .attention_out = "self_attn.o_proj",
          .mlp_norm = "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj",
          .derived = "rotary_emb.inv_freq"};
}

void refuse_other_arithmetic(const Json& config) {
  const std::string activation = config["hidden_act"].string_or("silu");
  if (activation != "silu" && activation != "swish")
    refuse_feature(config["hidden_act"], "an activation other than SiLU");
  if (config["attention_dropout"].number_or(0) != 0) refuse_feature(config["attention_dropout"], "dropout");
  if (config["rope_interleaved"].boolean_or(false))
    refuse_feature(config["rope_interleaved"], "interleaved rotary pairs");
}

float read_scale(const Json& value, double fallback) {
  const double scale = value.number_or(fallback);
  if (scale < 1e-30 || scale > 1e3) value.fail(fmt::format("{} is not between 1e-30 and 1000", scale));
  return static_cast<float>(scale);
}

}  // namespace

Architecture read_llama(const Json& config) {
  refuse_other_arithmetic(config);
  Architecture a{.family = "llama",
                 .names = llama_names(),
                 .vocabulary = read_size(config["vocab_size"]),
                 .width = read_size(config["hidden_size"]),
                 .blocks = read_size(config["num_hidden_layers"]),
                 .heads = read_size(config["num_attention_heads"]),
                 .mlp_width = read_size(config["intermediate_size"]),
                 .norm_epsilon = read_scale(config["rms_norm_eps"], 1e-6),
                 .attention_bias = config["attention_bias"].boolean_or(false),
                 .mlp_bias = config["mlp_bias"].boolean_or(false),
                 .tied_head = config["tie_word_embeddings"].boolean_or(false),
                 .initial_deviation = read_scale(config["initializer_range"], 0.02)};

  a.key_heads = read_size(config["num_key_value_heads"], a.heads);
  if (a.heads > a.key_heads * op::Attention::kMaxGroup) {
    config["num_attention_heads"].fail(
        fmt::format("{} is more than {} per key head", a.heads, op::Attention::kMaxGroup));
  }
  if (a.heads % a.key_heads != 0) {
    config["num_key_value_heads"].fail(fmt::format("{} does not divide num_attention_heads, {}", a.key_heads, a.heads));
  }
  if (!config["head_dim"] && a.width % a.heads != 0) {
    config["num_attention_heads"].fail(fmt::format("{} does not divide hidden_size, {}", a.heads, a.width));
  }
  a.head_size = read_size(config["head_dim"], a.width / a.heads);
  if (a.head_size % 2 != 0 || a.head_size > op::Attention::kMaxHeadSize) {
    config["head_dim"].fail(
        fmt::format("the head size, {}, is odd or above {}", a.head_size, op::Attention::kMaxHeadSize));
  }
  a.rope = read_rope(config, a.head_size);
  a.max_positions = a.rope.max_positions;

  if (const Json padding = config["pad_token_id"]) {
    a.padding_id = padding.integer() < 0 ? a.vocabulary + padding.integer() : padding.integer();  // as Python indexes
  }
  return a;
}

}  // namespace trireme
