#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {

// `reorder_and_upcast_attn` asks for scores in fp32, which they always are.
Architecture read_gpt2(const Family::Source& source) {
  const Json& config = source.config;
  // Transformers lets the usual name of a size stand in for GPT-2's own.
  const auto either = [&](std::string_view usual, std::string_view own) { return config[config[usual] ? usual : own]; };
  const NormSpec norm{source.base + "ln_f", read_scale(config["layer_norm_epsilon"], 1e-5), /*centred=*/true,
                      /*bias=*/true};
  Architecture a{.names = TensorNames{.base = source.base,
                                      .block = source.base + "h.",
                                      .embedding = source.base + "wte",
                                      .positions = source.base + "wpe",
                                      .head = "lm_head",
                                      .transposed = true,
                                      .derived = {".attn.bias", ".attn.masked_bias"}},
                 .vocabulary = read_size(config["vocab_size"], 50257),
                 .width = read_size(either("hidden_size", "n_embd"), 768),
                 .max_positions = read_size(either("max_position_embeddings", "n_positions"), 1024),
                 .embedding_dropout = read_rate(config["embd_pdrop"], 0.1),
                 .final_norm = norm,
                 .head = {.tied = config["tie_word_embeddings"].boolean_or(true)}};
  a.learned_positions = a.max_positions;

  const Json heads = either("num_attention_heads", "n_head");
  AttentionSpec attention{.modules = AttentionSpec::Modules{"attn.c_attn", "attn.c_attn", "attn.c_attn", "attn.c_proj"},
                          .heads = read_size(heads, 12),
                          .kv_heads = read_size(heads, 12),
                          .qkv_bias = true,
                          .out_bias = true,
                          .dropout = read_rate(config["attn_pdrop"], 0.1)};
  read_head_size(attention, a.width, heads, heads);
  const float scale =
      config["scale_attn_weights"].boolean_or(true) ? 1 / std::sqrt(static_cast<float>(attention.head_size)) : 1;
  const bool scales_by_depth = config["scale_attn_by_inverse_layer_idx"].boolean_or(false);
  const MlpSpec mlp{.modules = MlpSpec::Modules{.up = "mlp.c_fc", .down = "mlp.c_proj"},
                    .width = read_size(config["n_inner"], 4 * a.width),
                    .activation = read_activation(config["activation_function"], "gelu_new"),
                    .bias = true};
  const float dropout = read_rate(config["resid_pdrop"], 0.1);

  const int64_t blocks = read_block_count(either("num_hidden_layers", "n_layer"), 12);
  for (int64_t block = 0; block < blocks; ++block) {
    const std::string in = a.names.in_block(block);
    attention.scale = scales_by_depth ? scale / static_cast<float>(block + 1) : scale;
    a.blocks.push_back({{{.before = norm.named(in + "ln_1"), .body = in_block(in, attention), .dropout = dropout},
                         {.before = norm.named(in + "ln_2"), .body = in_block(in, mlp), .dropout = dropout}}});
  }
  a.initialiser = {.deviation = read_scale(config["initializer_range"], 0.02),
                   .residual_gain = 1 / std::sqrt(2 * static_cast<float>(blocks))};
  return a;
}

}  // namespace trireme
