// BERT and RoBERTa, with their masked-LM heads.

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

constexpr size_t kMostChannels = 64;

TensorNames encoder_names(const std::string& base) {
  return {.base = base,
          .embedding = base + "embeddings.word_embeddings",
          .positions = base + "embeddings.position_embeddings",
          .embedding_norm = base + "embeddings.LayerNorm",
          .block = base + "encoder.layer.",
          .attention_norm = "output.LayerNorm",
          .query = "attention.self.query",
          .key = "attention.self.key",
          .value = "attention.self.value",
          .attention_out = "attention.output.dense",
          .mlp_norm = "attention.output.LayerNorm",
          .up = "intermediate.dense",
          .down = "output.dense",
          .derived = {"embeddings.position_ids", "embeddings.token_type_ids"}};
}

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

Architecture read_encoder(const Json& config, const std::string& base, int64_t vocabulary, int64_t padding_id) {
  if (config["is_decoder"].boolean_or(false)) refuse_feature(config["is_decoder"], "causal attention in an encoder");
  if (config["position_embedding_type"].string_or("absolute") != "absolute")
    refuse_feature(config["position_embedding_type"], "relative positions");
  const float hidden_dropout = read_rate(config["hidden_dropout_prob"], 0.1);
  Architecture a{.names = encoder_names(base),
                 .vocabulary = read_size(config["vocab_size"], vocabulary),
                 .width = read_size(config["hidden_size"], 768),
                 .blocks = read_block_count(config["num_hidden_layers"], 12),
                 .heads = read_size(config["num_attention_heads"], 12),
                 .mlp_width = read_size(config["intermediate_size"], 3072),
                 .max_positions = read_size(config["max_position_embeddings"], 512),
                 .norm_epsilon = read_scale(config["layer_norm_eps"], 1e-12),
                 .centred_norm = true,
                 .post_norm = true,
                 .activation = read_activation(config["hidden_act"], "gelu"),
                 .gated = false,
                 .bias = {true, true, true, true},
                 .dropout = {hidden_dropout, read_rate(config["attention_probs_dropout_prob"], 0.1), hidden_dropout},
                 .masked_lm = true,
                 .channels = read_channels(config, base),
                 .tied_head = config["tie_word_embeddings"].boolean_or(true),
                 .initialiser = {.deviation = read_scale(config["initializer_range"], 0.02)}};
  a.runs_in_transformers = a.channels.size() == 1;
  a.key_heads = a.heads;
  read_head_size(a, config["num_attention_heads"], config["num_attention_heads"]);
  a.learned_positions = a.max_positions;
  a.padding_id = has_key(config, "pad_token_id") ? read_padding_id(config["pad_token_id"], a.vocabulary) : padding_id;
  return a;
}

}  // namespace

Architecture read_bert(const Json& config) {
  Architecture a = read_encoder(config, "bert.", 30522, 0);
  a.names.transform = "cls.predictions.transform.dense";
  a.names.transform_norm = "cls.predictions.transform.LayerNorm";
  a.names.head = "cls.predictions.decoder";
  a.names.head_bias = "cls.predictions";
  a.transform_activation = a.activation;
  return a;
}

Architecture read_roberta(const Json& config) {
  Architecture a = read_encoder(config, "roberta.", 50265, 1);
  a.names.transform = "lm_head.dense";
  a.names.transform_norm = "lm_head.layer_norm";
  a.names.head = "lm_head.decoder";
  a.names.head_bias = "lm_head";
  if (a.padding_id < 0 || a.padding_id >= a.learned_positions - 1) {
    config["pad_token_id"].fail(
        fmt::format("RoBERTa's positions start after this id, which must be from 0 to {}", a.learned_positions - 2));
  }
  a.first_position = a.padding_id + 1;
  a.max_positions -= a.first_position;
  return a;
}

}  // namespace trireme
