#include <fmt/format.h>

#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

constexpr int64_t kDefaultPositions = 8192;

AttentionSpec read_encoder_attention(const Json& config, int64_t width) {
  const Json heads = config["num_attention_heads"];
  AttentionSpec a{.modules = AttentionSpec::Modules{"attn.Wqkv", "attn.Wqkv", "attn.Wqkv", "attn.Wo"},
                  .heads = read_size(heads, 12),
                  .causal = false,
                  .dropout = read_rate(config["attention_dropout"], 0)};
  a.kv_heads = a.heads;
  a.qkv_bias = a.out_bias = config["attention_bias"].boolean_or(false);
  read_head_size(a, width, heads, heads);
  if (a.head_size % 2 != 0) heads.fail(fmt::format("a head of {} features has no pairs to turn", a.head_size));
  return a;
}

HeadSpec read_head(const Json& config, const NormSpec& norm) {
  return {.tied = config["tie_word_embeddings"].boolean_or(true),
          .fills_masks = true,
          .transform = TransformSpec{"head.dense", config["classifier_bias"].boolean_or(false),
                                     read_activation(config["classifier_activation"], "gelu"), norm.named("head.norm")},
          .bias = config["decoder_bias"].boolean_or(true)};
}

}  // namespace

Architecture read_modernbert(const Family::Source& source) {
  const Json& config = source.config;
  if (has_key(config, "local_rope_theta") && !config["local_rope_theta"])
    config["local_rope_theta"].fail("Transformers 4 and 5 disagree on what null means", "give it a number");
  const NormSpec norm{.module = source.base + "final_norm",
                      .epsilon = read_scale(config["norm_eps"], 1e-5),
                      .centred = true,
                      .bias = config["norm_bias"].boolean_or(false)};
  Architecture a{.names = TensorNames{.base = source.base,
                                      .block = source.base + "layers.",
                                      .embedding = source.base + "embeddings.tok_embeddings",
                                      .head = "decoder",
                                      .head_bias = "decoder"},
                 .vocabulary = read_size(config["vocab_size"], 50368),
                 .width = read_size(config["hidden_size"], 768),
                 .final_norm = norm,
                 .head = read_head(config, norm)};
  a.padding_id = read_padding_id(config, a.vocabulary, 50283);

  const int64_t blocks = read_block_count(config["num_hidden_layers"], 22);
  AttentionSpec full = read_encoder_attention(config, a.width);
  AttentionSpec local = full;
  full.rope = read_rope(config, source.rope[0], full.head_size, kDefaultPositions);
  local.rope = read_rope(config, source.rope[1], full.head_size, kDefaultPositions);
  local.window = read_size(config["local_attention"], 128) / 2 + 1;  // it reaches half that far, inclusive
  a.max_positions = std::min(full.rope.max_positions, local.rope.max_positions);
  const MlpSpec mlp{.modules = MlpSpec::Modules{"mlp.Wi", "mlp.Wi", "mlp.Wo"},
                    .width = read_size(config["intermediate_size"], 1152),
                    .activation = read_activation(config["hidden_activation"], "gelu"),
                    .bias = config["mlp_bias"].boolean_or(false),
                    .dropout = read_rate(config["mlp_dropout"], 0)};
  const int64_t period = read_size(config["global_attn_every_n_layers"], 3);
  for (const bool slides :
       read_blocks_of_type(config, blocks, "sliding_attention", [&](int64_t block) { return block % period != 0; })) {
    const std::string in = a.names.in_block(a.depth());
    a.blocks.push_back({{{.before = norm.named(in + "attn_norm"),
                          .body = in_block(in, slides ? local : full),
                          .dropout = full.dropout},
                         {.before = norm.named(in + "mlp_norm"), .body = in_block(in, mlp)}}});
  }
  // The first attention has no norm of its own: it reads the embedding's, whose output is the stream.
  SublayerSpec& first = a.blocks.front().sublayers.front();
  first.before->module = source.base + "embeddings.norm";
  first.norms_stream = true;
  first.stream_dropout = read_rate(config["embedding_dropout"], 0);

  const Json cutoff = config["initializer_cutoff_factor"];
  a.initialiser = {.deviation = read_scale(config["initializer_range"], 0.02),
                   .residual_gain = 1 / std::sqrt(2 * static_cast<float>(blocks)),
                   .cutoff = read_scale(cutoff, has_key(config, "initializer_cutoff_factor") ? 3 : 2)};
  if (a.initialiser.cutoff < 0.1F) cutoff.fail(cutoff.shown() + " is below 0.1");
  return a;
}

}  // namespace trireme
