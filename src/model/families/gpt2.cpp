#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

TensorNames gpt2_names() {
  return {.base = "transformer.",
          .embedding = "transformer.wte",
          .positions = "transformer.wpe",
          .final_norm = "transformer.ln_f",
          .head = "lm_head",
          .block = "transformer.h.",
          .attention_norm = "ln_1",
          .query = "attn.c_attn",
          .key = "attn.c_attn",
          .value = "attn.c_attn",
          .attention_out = "attn.c_proj",
          .mlp_norm = "ln_2",
          .up = "mlp.c_fc",
          .down = "mlp.c_proj",
          .transposed = true,
          .derived = {".attn.bias", ".attn.masked_bias"}};
}

}  // namespace

// `reorder_and_upcast_attn` asks for scores in fp32, which they always are.
Architecture read_gpt2(const Json& config) {
  // Transformers lets the usual name of a size stand in for GPT-2's own.
  const auto either = [&](std::string_view usual, std::string_view own) { return config[config[usual] ? usual : own]; };
  const Json heads = either("num_attention_heads", "n_head");
  Architecture a{.names = gpt2_names(),
                 .vocabulary = read_size(config["vocab_size"], 50257),
                 .width = read_size(either("hidden_size", "n_embd"), 768),
                 .blocks = read_block_count(either("num_hidden_layers", "n_layer"), 12),
                 .heads = read_size(heads, 12),
                 .max_positions = read_size(either("max_position_embeddings", "n_positions"), 1024),
                 .norm_epsilon = read_scale(config["layer_norm_epsilon"], 1e-5),
                 .centred_norm = true,
                 .activation = read_activation(config["activation_function"], "gelu_new"),
                 .gated = false,
                 .bias = {true, true, true, true},
                 .dropout = {.embedding = read_rate(config["embd_pdrop"], 0.1),
                             .attention = read_rate(config["attn_pdrop"], 0.1),
                             .residual = read_rate(config["resid_pdrop"], 0.1)},
                 .score_scale = config["scale_attn_weights"].boolean_or(true) ? 0.0F : 1.0F,
                 .scale_by_depth = config["scale_attn_by_inverse_layer_idx"].boolean_or(false),
                 .tied_head = config["tie_word_embeddings"].boolean_or(true)};
  a.key_heads = a.heads;
  read_head_size(a, heads, heads);
  a.mlp_width = read_size(config["n_inner"], 4 * a.width);
  a.learned_positions = a.max_positions;
  a.initialiser = {.deviation = read_scale(config["initializer_range"], 0.02),
                   .residual_gain = 1 / std::sqrt(2 * static_cast<float>(a.blocks))};
  return a;
}

}  // namespace trireme
