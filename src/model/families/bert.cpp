// BERT and RoBERTa, with their masked-LM heads.

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

constexpr size_t kMostChannels = 64;

// `id_channels`, a map of names to sizes, is Trireme's own key.
std::vector<IdChannel> read_channels(const Json& config, const std::string& base) {
  const auto module = [&](const std::string& name) { return base + "embeddings." + name + "_embeddings"; };
  std::vector<IdChannel> channels = {{"token_type_ids", read_size(config["type_vocab_size"], 2), module("token_type")}};
  const Json more = config["id_channels"];
  if (!more) return channels;
  if (more.keys().size() > kMostChannels) more.fail(fmt::format("there are more than {} channels", kMostChannels));
  const std::vector<std::string> taken = {"word", "position", "token_type", "token_type_ids", "input_ids", "labels"};
  for (const std::string& name : more.keys()) {
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (name.empty() || !std::ranges::all_of(name, is_plain) || std::ranges::count(taken, name) > 0) {
      more[name].fail(fmt::format("'{}' cannot be the name of a channel", shorten(name)),
                      "use letters, digits and underscores, and none of " + list_of(taken, "or"));
    }
    channels.push_back({name, read_size(more[name]), module(name)});
  }
  return channels;
}

// Each norm of a post-norm model begins the next sublayer, so the last block's is the model's final norm.
void read_blocks(Architecture& a, const Json& config) {
  const Json heads = config["num_attention_heads"];
  AttentionSpec attention{.modules = AttentionSpec::Modules{"attention.self.query", "attention.self.key",
                                                            "attention.self.value", "attention.output.dense"},
                          .heads = read_size(heads, 12),
                          .kv_heads = read_size(heads, 12),
                          .qkv_bias = true,
                          .out_bias = true,
                          .causal = false,
                          .dropout = read_rate(config["attention_probs_dropout_prob"], 0.1)};
  read_head_size(attention, a.width, heads, heads);
  const MlpSpec mlp{.modules = MlpSpec::Modules{.up = "intermediate.dense", .down = "output.dense"},
                    .width = read_size(config["intermediate_size"], 3072),
                    .activation = read_activation(config["hidden_act"], "gelu"),
                    .bias = true};
  const float dropout = read_rate(config["hidden_dropout_prob"], 0.1);

  NormSpec norm{a.names.base + "embeddings.LayerNorm", read_scale(config["layer_norm_eps"], 1e-12), /*centred=*/true,
                /*bias=*/true};
  const int64_t blocks = read_block_count(config["num_hidden_layers"], 12);
  for (int64_t block = 0; block < blocks; ++block) {
    const std::string in = a.names.in_block(block);
    const NormSpec between = norm.named(in + "attention.output.LayerNorm");
    a.blocks.push_back({{{.before = norm, .body = in_block(in, attention), .dropout = dropout, .norms_stream = true},
                         {.before = between, .body = in_block(in, mlp), .dropout = dropout, .norms_stream = true}}});
    norm.module = in + "output.LayerNorm";
  }
  a.blocks.front().sublayers.front().stream_dropout = dropout;
  a.final_norm = norm;
}

// `head` is the start of the names in the masked-LM head, whose transform the caller adds.
Architecture read_encoder(const Family::Source& source, const std::string& head, int64_t vocabulary,
                          int64_t padding_id) {
  const Json& config = source.config;
  if (config["is_decoder"].boolean_or(false)) refuse_feature(config["is_decoder"], "causal attention in an encoder");
  if (config["position_embedding_type"].string_or("absolute") != "absolute")
    refuse_feature(config["position_embedding_type"], "relative positions");
  Architecture a{.names = TensorNames{.base = source.base,
                                      .block = source.base + "encoder.layer.",
                                      .embedding = source.base + "embeddings.word_embeddings",
                                      .positions = source.base + "embeddings.position_embeddings",
                                      .head = head + ".decoder",
                                      .head_bias = head,
                                      .derived = {"embeddings.position_ids", "embeddings.token_type_ids"}},
                 .vocabulary = read_size(config["vocab_size"], vocabulary),
                 .width = read_size(config["hidden_size"], 768),
                 .max_positions = read_size(config["max_position_embeddings"], 512),
                 .channels = read_channels(config, source.base),
                 .head = {.tied = config["tie_word_embeddings"].boolean_or(true), .fills_masks = true, .bias = true},
                 .initialiser = {.deviation = read_scale(config["initializer_range"], 0.02)}};
  a.runs_in_transformers = a.channels.size() == 1;
  a.learned_positions = a.max_positions;
  a.padding_id = read_padding_id(config, a.vocabulary, padding_id);
  read_blocks(a, config);
  return a;
}

}  // namespace

Architecture read_bert(const Family::Source& source) {
  Architecture a = read_encoder(source, "cls.predictions", 30522, 0);
  a.head.transform = {"cls.predictions.transform.dense", /*bias=*/true,
                      read_activation(source.config["hidden_act"], "gelu"),
                      a.final_norm.named("cls.predictions.transform.LayerNorm")};
  return a;
}

Architecture read_roberta(const Family::Source& source) {
  const Json& config = source.config;
  Architecture a = read_encoder(source, "lm_head", 50265, 1);
  a.head.transform = {"lm_head.dense", /*bias=*/true, op::Function::kGelu, a.final_norm.named("lm_head.layer_norm")};
  if (a.padding_id < 0 || a.padding_id >= a.learned_positions - 1) {
    config["pad_token_id"].fail(
        fmt::format("RoBERTa's positions start after this id, which must be from 0 to {}", a.learned_positions - 2));
  }
  a.first_position = a.padding_id + 1;
  a.max_positions -= a.first_position;
  return a;
}

}  // namespace trireme
