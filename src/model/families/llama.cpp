// Llama, and the families that differ from it only in a window, biases or heads' norms.

#include <fmt/format.h>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

struct Defaults {
  int64_t max_positions;
  std::optional<int64_t> key_heads;
  std::optional<int64_t> head_size;
};

TensorNames llama_names() {
  return {.base = "model.",
          .embedding = "model.embed_tokens",
          .final_norm = "model.norm",
          .head = "lm_head",
          .block = "model.layers.",
          .attention_norm = "input_layernorm",
          .query = "self_attn.q_proj",
          .key = "self_attn.k_proj",
          .value = "self_attn.v_proj",
          .query_norm = "self_attn.q_norm",
          .key_norm = "self_attn.k_norm",
          .attention_out = "self_attn.o_proj",
          .mlp_norm = "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj",
          .derived = {"rotary_emb.inv_freq"}};
}

Architecture read_shared(const Json& config, const Defaults& defaults) {
  if (config["rope_interleaved"].boolean_or(false))
    refuse_feature(config["rope_interleaved"], "interleaved rotary pairs");
  Architecture a{.names = llama_names(),
                 .vocabulary = read_size(config["vocab_size"]),
                 .width = read_size(config["hidden_size"]),
                 .blocks = read_block_count(config["num_hidden_layers"]),
                 .heads = read_size(config["num_attention_heads"]),
                 .mlp_width = read_size(config["intermediate_size"]),
                 .norm_epsilon = read_scale(config["rms_norm_eps"], 1e-6),
                 .activation = read_activation(config["hidden_act"], "silu"),
                 .dropout = {.attention = read_rate(config["attention_dropout"], 0)},
                 .tied_head = config["tie_word_embeddings"].boolean_or(false),
                 .initialiser = {.deviation = read_scale(config["initializer_range"], 0.02)}};
  a.padding_id = read_padding_id(config["pad_token_id"], a.vocabulary);

  const Json key_heads = config["num_key_value_heads"];
  a.key_heads =
      read_size(key_heads, has_key(config, "num_key_value_heads") ? a.heads : defaults.key_heads.value_or(a.heads));
  read_head_size(a, config["num_attention_heads"], key_heads,
                 config["head_dim"] ? read_size(config["head_dim"]) : defaults.head_size);
  if (a.head_size % 2 != 0 || a.head_size > op::Attention::kMaxHeadSize) {
    config["head_dim"].fail(
        fmt::format("the head size, {}, is odd or above {}", a.head_size, op::Attention::kMaxHeadSize));
  }
  a.rope = read_rope(config, a.head_size, defaults.max_positions);
  a.max_positions = a.rope.max_positions;
  return a;
}

// Blocks from `first_sliding` on have the window, unless `layer_types` says which do.
std::vector<int64_t> read_windows(const Json& config, int64_t blocks, bool slides, int64_t first_sliding) {
  const bool has_window = slides && (config["sliding_window"] || !has_key(config, "sliding_window"));
  const int64_t window = has_window ? read_size(config["sliding_window"], 4096) : 0;
  std::vector<int64_t> windows;
  const Json types = config["layer_types"];
  if (!types) {
    for (int64_t block = 0; block < blocks; ++block) windows.push_back(block >= first_sliding ? window : 0);
    return windows;
  }
  for (const Json& type : types.items()) {
    const bool sliding = type.string() == "sliding_attention";
    if (!sliding && type.string() != "full_attention") refuse_feature(type, "another kind of attention");
    if (sliding && window == 0) type.fail("this block slides, but the config has no window in use");
    windows.push_back(sliding ? window : 0);
  }
  if (std::ssize(windows) != blocks) types.fail(fmt::format("it has {} entries for {} blocks", windows.size(), blocks));
  return windows;
}

Architecture read_qwen(const Json& config, std::optional<int64_t> head_size) {
  if (config["use_mrope"].boolean_or(false)) refuse_feature(config["use_mrope"], "multimodal rotary positions");
  if (config["dual_chunk_attention_config"])
    refuse_feature(config["dual_chunk_attention_config"], "dual chunk attention");
  Architecture a = read_shared(config, {.max_positions = 32768, .key_heads = 32, .head_size = head_size});
  a.windows = read_windows(config, a.blocks, config["use_sliding_window"].boolean_or(false),
                           config["max_window_layers"].integer_or(28));
  return a;
}

}  // namespace

Architecture read_llama(const Json& config) {
  Architecture a = read_shared(config, {.max_positions = 2048});
  a.bias.qkv = a.bias.attention_out = config["attention_bias"].boolean_or(false);
  a.bias.mlp = config["mlp_bias"].boolean_or(false);
  return a;
}

Architecture read_mistral(const Json& config) {
  Architecture a = read_shared(config, {.max_positions = 131072, .key_heads = 8});
  a.windows = read_windows(config, a.blocks, true, 0);
  return a;
}

Architecture read_qwen2(const Json& config) {
  Architecture a = read_qwen(config, std::nullopt);
  a.bias.qkv = true;
  return a;
}

Architecture read_qwen3(const Json& config) {
  Architecture a = read_qwen(config, 128);
  a.bias.qkv = a.bias.attention_out = config["attention_bias"].boolean_or(false);
  a.head_norms = true;
  return a;
}

}  // namespace trireme
