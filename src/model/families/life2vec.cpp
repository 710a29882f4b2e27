// The encoder of life sequences, as odissei-lifecourse/life-sequencing-dutch trains it. Its keys and its tensors have
// that code's names, and an absent key has the medium preset's value.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/wording.h"
#include "model/families/families.h"
#include "model/families/fields.h"

namespace trireme {
namespace {

constexpr int64_t kLatestTime = int64_t{1} << 24;
constexpr int64_t kSegments = 4;
constexpr int32_t kBackgroundEnd = 5;  // [CLS] and the four tokens that describe a person have no time

int64_t read_within(const Json& value, int64_t fallback, int64_t least, int64_t most) {
  const int64_t number = value.integer_or(fallback);
  if (number < least || number > most) value.fail(fmt::format("{} is not between {} and {}", number, least, most));
  return number;
}

// That code has keys for forms that none of its presets use.
void refuse_other_forms(const Json& config) {
  if (config["norm_type"].string_or("rezero") != "rezero")
    refuse_feature(config["norm_type"], "a block other than rezero");
  if (config["weight_tying"].string_or("wt") != "wt") refuse_feature(config["weight_tying"], "an untied head");
  if (!config["tie_word_embeddings"].boolean_or(true)) refuse_feature(config["tie_word_embeddings"], "an untied head");
  if (!config["parametrize_emb"].boolean_or(true))
    refuse_feature(config["parametrize_emb"], "a table that is not centred");
  if (config["norm_input_emb"].boolean_or(false))
    refuse_feature(config["norm_input_emb"], "a normalised input embedding");
  if (!config["norm_output_emb"].boolean_or(true))
    refuse_feature(config["norm_output_emb"], "a head that is not normalised");
  for (const char* key : {"id_channels", "type_vocab_size"}) {
    if (config[key]) refuse_feature(config[key], "another channel than the day, the age and the segment");
  }
}

// By default [PAD] and [UNK], which stand for no event.
CentringSpec read_centring(const Json& config, int64_t vocabulary) {
  const Json listed = config["zeroed_token_ids"];
  std::vector<int32_t> ids = listed ? std::vector<int32_t>() : std::vector{0, 4};
  for (const Json& id : listed ? listed.items() : std::vector<Json>())
    ids.push_back(static_cast<int32_t>(read_within(id, -1, 0, vocabulary - 1)));
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  if (std::ssize(ids) + 2 > vocabulary) listed.fail("it leaves fewer than two tokens");
  return {ids};
}

LocalGlobalAttentionSpec read_local_and_global_heads(const Json& config, const Architecture& a) {
  const Json type = config["attention_type"];
  const bool is_performer = type.string_or("performer") == "performer";
  if (!is_performer && type.string() != "softmax")
    type.fail(type.shown() + " is not a kind of global head", "give performer or softmax");
  AttentionSpec all{.heads = read_size(config["n_heads"], 10), .kv_heads = read_size(config["n_heads"], 10)};
  read_head_size(all, a.width, config["n_heads"], config["n_heads"]);
  const int64_t local = read_within(config["n_local"], 7, 0, all.heads);
  if (is_performer && local < all.heads && all.head_size > op::Performer::kMaxHeadSize) {
    config["n_heads"].fail(fmt::format("a head would have {} features, and Performer's may have {}", all.head_size,
                                       op::Performer::kMaxHeadSize),
                           "use more heads, or set attention_type to softmax");
  }
  return {.global_heads = all.heads - local,
          .local_heads = local,
          .head_size = all.head_size,
          .block = read_within(config["local_window_size"], 38, 1, op::Attention::kMaxBlock),
          .dropout = read_rate(config["att_dropout"], 0.1),
          .features = is_performer && local < all.heads ? "fast_attention.projection_matrix" : "",
          .feature_count = read_within(config["num_random_features"], 436, 1, op::Performer::kMostFeatures),
          .padded_length = a.max_positions};
}

void read_rezero_blocks(Architecture& a, const Json& config) {
  const LocalGlobalAttentionSpec heads = read_local_and_global_heads(config, a);
  const MlpSpec mlp{.modules = MlpSpec::Modules{.up = "position_wise.hidden2ff", .down = "position_wise.ff2hidden"},
                    .width = read_size(config["hidden_ff"], 2210),
                    .activation = read_activation(config["hidden_act"], "swish"),
                    .bias = true,
                    .dropout = read_rate(config["fw_dropout"], 0.1),
                    .drops_first = true};
  const int64_t blocks = read_block_count(config["n_encoders"], 5);
  for (int64_t block = 0; block < blocks; ++block) {
    const std::string in = a.names.in_block(block);
    const std::string module = in + "attention.attention.";
    LocalGlobalAttentionSpec attention = heads;
    attention.modules = {module + "to_q", module + "to_k", module + "to_v", module + "to_out"};
    if (!heads.features.empty()) attention.features = module + heads.features;
    a.blocks.push_back(
        {{{.body = attention, .dropout = heads.dropout, .gain = GainSpec{in + "attention_sublayer.norm.weights"}},
          {.body = in_block(in, mlp), .gain = GainSpec{in + "position_sublayer.norm.weights"}}}});
  }
}

// Its classes are a life in order, reversed, and shuffled.
AuxiliaryHeadSpec read_order_head(const Json& config, float length) {
  const Json weight = config["order_loss_weight"];
  if (weight.number_or(0) < 0 || weight.number_or(0) >= 1) weight.fail(weight.shown() + " is not from 0 to below 1");
  return {.classifier = {.pooling = ClassifierSpec::Pooling::kFirst,
                         .transform = TransformSpec{.module = "cls_decoder.in_layer",
                                                    .bias = true,
                                                    .activation = op::Function::kSilu,
                                                    .length = GainSpec{"cls_decoder.norm.g", length}},
                         .dropout = read_rate(config["dc_dropout"], 0.1),
                         .module = "cls_decoder.out_layer",
                         .bias = true,
                         .classes = read_within(config["cls_num_targs"], 3, 3, 3)},
          .column = "target_cls",
          .loss_weight = static_cast<float>(weight.number_or(0.2)),
          .class_weights = {1 / 0.9F, 10, 10},
          .smoothing = 0.1F};
}

}  // namespace

Architecture read_life2vec(const Family::Source& source) {
  const Json& config = source.config;
  refuse_other_forms(config);
  if (!config["vocab_size"])
    config["vocab_size"].fail("it is missing", "set model.tokenizer to your vocab.csv, or give this key");
  const std::string in = source.base + "embedding.";
  Architecture a{.names = TensorNames{.base = source.base,
                                      .block = source.base + "encoders.",
                                      .embedding = in + "token",
                                      .head = "mlm_decoder.out",
                                      .head_bias = "mlm_decoder"},
                 .vocabulary = read_within(config["vocab_size"], 0, 6, kLatestTime),
                 .width = read_within(config["hidden_size"], 280, 2, 1 << 14),
                 .max_positions = read_size(config["max_length"], 512),
                 .padding_id = 0,
                 .channels = {{.name = "day", .size = kLatestTime, .least = -kLatestTime},
                              {.name = "age", .size = kLatestTime, .least = -kLatestTime},
                              {.name = "segment", .size = kSegments}},
                 .embedding_dropout = read_rate(config["emb_dropout"], 0.1),
                 .initialiser = {.deviation = 0.01F, .is_uniform = true}};
  const CentringSpec centring = read_centring(config, a.vocabulary);
  a.event_embedding = {.centring = centring,
                       .times = {{in + "abspos", {in + "res_abs.weights"}, /*cosine=*/false},
                                 {in + "age", {in + "res_age.weights"}, /*cosine=*/true}},
                       .first_timed_position = kBackgroundEnd,
                       .segments = in + "segment",
                       .segment_gain = {in + "res_seg.weights"}};
  read_rezero_blocks(a, config);
  const float length = std::sqrt(static_cast<float>(a.width));
  // A soft cap of 1 is tanh.
  a.head = {.tied = true,
            .fills_masks = true,
            .transform = TransformSpec{.module = "mlm_decoder.V",
                                       .bias = true,
                                       .activation = op::Function::kSoftCap,
                                       .length = GainSpec{"mlm_decoder.g", length}},
            .dropout = a.embedding_dropout,
            .unit_rows = centring};
  a.auxiliary_head = read_order_head(config, length);
  return a;
}

}  // namespace trireme
