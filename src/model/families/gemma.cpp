// Gemma 2 and 3: Llama's block with a norm after each branch too, and gains that are stored less 1.

#include <cmath>

#include "model/families/llama.h"

namespace trireme {
namespace {

// Gemma 3's published `text_config` leaves out every size that has its default.
Architecture read_gemma(const Family::Source& source, int64_t vocabulary, int64_t max_positions) {
  const Json& config = source.config;
  if (const Json both_ways = config["use_bidirectional_attention"]; both_ways.boolean_or(false))
    refuse_feature(both_ways, "attention that goes both ways in a decoder");
  Architecture a = read_llama_like(source, {.max_positions = max_positions,
                                            .vocabulary = vocabulary,
                                            .width = 2304,
                                            .mlp_width = 9216,
                                            .blocks = 26,
                                            .heads = 8,
                                            .kv_heads = 4,
                                            .head_size = 256,
                                            .padding_id = 0,
                                            .tied = true,
                                            .activation_key = "hidden_activation",
                                            .activation = "gelu_pytorch_tanh"});
  a.embedding_scale = static_cast<float>(std::sqrt(a.width));
  a.final_norm.weight_offset = 1;
  add_sandwich_norms(a);
  read_attention_bias(a, config);
  const float scale = 1 / std::sqrt(read_scale(config["query_pre_attn_scalar"], 256));
  for (AttentionSpec* attention : a.all<AttentionSpec>()) attention->scale = scale;
  return a;
}

}  // namespace

Architecture read_gemma2(const Family::Source& source) {
  const Json& config = source.config;
  Architecture a = read_gemma(source, 256000, 8192);
  a.head.soft_cap = read_soft_cap(config, "final_logit_softcapping", 30);
  const float cap = read_soft_cap(config, "attn_logit_softcapping", 50);
  for (AttentionSpec* attention : a.all<AttentionSpec>()) attention->soft_cap = cap;
  set_windows(a, config, read_window(config, 4096), [](int64_t block) { return block % 2 == 0; });
  return a;
}

Architecture read_gemma3(const Family::Source& source) {
  const Json& config = source.config;
  // Transformers ignores it, where servers may apply it.
  if (const Json cap = config["attn_logit_softcapping"]) refuse_feature(cap, "a cap on the scores of Gemma 3");
  Architecture a = read_gemma(source, 262208, 131072);
  a.head.soft_cap = read_soft_cap(config, "final_logit_softcapping", 0);
  add_head_norms(a);
  const int64_t period = read_size(config["sliding_window_pattern"], 6);
  set_windows(a, config, read_window(config, 4096), [&](int64_t block) { return (block + 1) % period != 0; });

  const std::vector<AttentionSpec*> layers = a.all<AttentionSpec>();
  const Rope local = read_rope(config, source.rope[1], layers[0]->head_size, 131072);
  for (AttentionSpec* attention : layers) {
    if (attention->window > 0) attention->rope = local;
  }
  a.max_positions = std::min(a.max_positions, local.max_positions);
  return a;
}

}  // namespace trireme
