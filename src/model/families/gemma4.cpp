// Gemma 4: Gemma 3's block with plain gains, larger heads in the full layers and, by size, experts beside the MLP, or
// shared keys and values and per-layer inputs.

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/strings.h"
#include "model/families/mixtures.h"

namespace trireme {
namespace {

// Transformers reads only `rope_parameters` here. The sliding layers' come first.
constexpr std::array kGemma4Rope = {
    RopeKeys{1e4, RopeKeys::Rules::kGemma4Sliding, "sliding_attention", "", /*is_scaled=*/false},
    RopeKeys{1e6, RopeKeys::Rules::kGemma4, "full_attention", "", /*is_scaled=*/false}};

// A block's head size and KV heads, as keys that may be absent. Newer configs list them by block.
std::pair<Json, Json> own_head_keys(const Json& config, int64_t block, bool is_full) {
  const Json by_block = config["per_layer_config"];
  const Json absent = config[""];
  if (!has_key(config, "per_layer_config")) {
    const bool has_own_kv_heads = is_full && config["attention_k_eq_v"].boolean_or(false);
    return {is_full ? config["global_head_dim"] : absent,
            has_own_kv_heads ? config["num_global_key_value_heads"] : absent};
  }
  for (const std::string& number : by_block ? by_block.keys() : std::vector<std::string>()) {
    if (parse_count(number) != block) continue;
    for (const std::string& key : by_block[number].keys()) {
      if (!is_one_of(key, {"head_dim", "num_key_value_heads"}))
        refuse_feature(by_block[number][key], "a block with another setting of its own");
    }
    return {by_block[number]["head_dim"], by_block[number]["num_key_value_heads"]};
  }
  return {absent, absent};
}

void read_gemma4_attention(Architecture& a, const Json& config, int64_t default_positions) {
  const std::vector<AttentionSpec*> layers = a.all<AttentionSpec>();
  layers.back()->window = 0;  // as Transformers insists
  for (int64_t block = 0; block < a.depth(); ++block) {
    AttentionSpec& attention = *layers[block];
    const bool is_full = attention.window == 0;
    const auto [size, kv_heads] = own_head_keys(config, block, is_full);
    attention.kv_heads = read_size(kv_heads, attention.kv_heads);
    read_head_size(attention, a.width, config["num_attention_heads"], kv_heads,
                   read_size(size, is_full && !has_key(config, "per_layer_config") ? 512 : attention.head_size));
    if (attention.head_size % 2 != 0 || attention.head_size > op::Attention::kMaxHeadSize)
      size.fail(fmt::format("{} is odd or above {}", attention.head_size, op::Attention::kMaxHeadSize));
    attention.rope = read_rope(config, kGemma4Rope[is_full ? 1 : 0], attention.head_size, default_positions);
    attention.scale = 1;
    attention.norms_values = true;
    if (is_full && config["attention_k_eq_v"].boolean_or(false)) attention.modules.value.clear();
  }
}

// Each of the last layers borrows from the last of its type before them.
void share_keys_and_values(Architecture& a, const Json& count) {
  const std::vector<AttentionSpec*> layers = a.all<AttentionSpec>();
  const int64_t first = a.depth() - count.integer_or(0);
  if (first < 1 || first > a.depth())
    count.fail(fmt::format("{} is not between 0 and {}", count.shown(), a.depth() - 1));
  for (int64_t block = first; block < a.depth(); ++block) {
    AttentionSpec& borrower = *layers[block];
    const auto lender = std::find_if(layers.rend() - first, layers.rend(), [&](const AttentionSpec* layer) {
      return layer->window == borrower.window && layer->kv_heads == borrower.kv_heads &&
             layer->head_size == borrower.head_size;
    });
    if (lender == layers.rend())
      count.fail(fmt::format("block {} has no earlier one of its kind to share with", block));
    (*lender)->sharing = AttentionSpec::Sharing::kLends;
    (*lender)->shared_kv = borrower.shared_kv = static_cast<int>(lender - (layers.rend() - first));
    borrower.sharing = AttentionSpec::Sharing::kBorrows;
    borrower.modules.key = borrower.modules.value = "";
    borrower.key_norm.reset();
    borrower.norms_values = false;
    for (const char* module : {"k_proj.", "v_proj.", "k_norm."})
      a.names.unused.push_back(a.names.in_block(block) + "self_attn." + module);
  }
}

void add_experts_beside_mlps(Architecture& a, const Json& config) {
  const ExpertKeys keys{{{"num_experts"}}, {{"top_k_experts"}}, {{"moe_intermediate_size"}}};
  for (int64_t block = 0; block < a.depth(); ++block) {
    const std::string in = a.names.in_block(block);
    const auto norm = [&](const char* name) { return a.final_norm.named(in + name); };
    SublayerSpec& sublayer = a.blocks[block].sublayers[1];
    const MlpSpec dense = std::get<MlpSpec>(sublayer.body);
    MoeSpec& moe = sublayer.body.emplace<MoeSpec>(read_moe(config, keys, in, dense.activation));
    moe.router.module = in + "router.proj";
    moe.router.is_linear = true;
    moe.router.logit_scale = 1 / std::sqrt(static_cast<float>(a.width));
    moe.router.expert_scale = in + "router.per_expert_scale";
    moe.dense = dense;
    moe.norms = {norm("router.scale"), norm("pre_feedforward_layernorm_2"), norm("post_feedforward_layernorm_2"),
                 *sublayer.before, norm("post_feedforward_layernorm_1")};
    sublayer.before.reset();
  }
}

void add_layer_inputs(Architecture& a, const Json& config, op::Function activation) {
  const Json rows = config["vocab_size_per_layer_input"];
  LayerInputSpec input{.table = a.names.base + "embed_tokens_per_layer",
                       .size = read_size(config["hidden_size_per_layer_input"], 256),
                       .vocabulary = read_size(rows, 262144),
                       .activation = activation};
  if (input.vocabulary < a.vocabulary) {
    rows.fail(fmt::format("the per-layer table has {} rows for a vocabulary of {}", input.vocabulary, a.vocabulary),
              "add no tokens to this model; its tokenizer has unused ones");
  }
  a.layer_inputs = {a.names.base + "per_layer_model_projection",
                    a.final_norm.named(a.names.base + "per_layer_projection_norm"), input.size};
  for (; input.block < a.depth(); ++input.block) {
    const std::string in = a.names.in_block(input.block);
    input.gate = in + "per_layer_input_gate";
    input.out = in + "per_layer_projection";
    a.blocks[input.block].sublayers.push_back(
        {std::nullopt, input, a.final_norm.named(in + "post_per_layer_input_norm")});
  }
}

Architecture read_gemma4_blocks(const Family::Source& source, int64_t default_positions, int64_t default_window) {
  const Json& config = source.config;
  if (const Json both_ways = config["use_bidirectional_attention"]; both_ways.string_or("vision") != "vision")
    refuse_feature(both_ways, "attention that goes both ways in a decoder");
  Architecture a = read_llama_like({config, source.base, kGemma4Rope}, {.max_positions = default_positions,
                                                                        .vocabulary = 262144,
                                                                        .width = 2304,
                                                                        .mlp_width = 9216,
                                                                        .blocks = 30,
                                                                        .heads = 8,
                                                                        .kv_heads = 4,
                                                                        .head_size = 256,
                                                                        .padding_id = 0,
                                                                        .tied = true,
                                                                        .activation_key = "hidden_activation",
                                                                        .activation = "gelu_pytorch_tanh"});
  a.embedding_scale = static_cast<float>(std::sqrt(a.width));
  a.head.soft_cap = read_soft_cap(config, "final_logit_softcapping", 0);
  add_sandwich_norms(a);
  add_head_norms(a);
  read_attention_bias(a, config);
  set_windows(a, config, read_size(config["sliding_window"], default_window),
              [](int64_t block) { return (block + 1) % 6 != 0; });
  read_gemma4_attention(a, config, default_positions);
  share_keys_and_values(a, config["num_kv_shared_layers"]);
  const bool doubles_mlps = config["use_double_wide_mlp"].boolean_or(false);
  for (int64_t block = 0; block < a.depth(); ++block) {
    std::vector<SublayerSpec>& sublayers = a.blocks[block].sublayers;
    if (doubles_mlps && std::get<AttentionSpec>(sublayers[0].body).sharing == AttentionSpec::Sharing::kBorrows)
      std::get<MlpSpec>(sublayers[1].body).width *= 2;
    a.blocks[block].output_scale = a.names.in_block(block) + "layer_scalar";
  }
  return a;
}

}  // namespace

Architecture read_gemma4(const Family::Source& source) {
  const Json& config = source.config;
  Architecture a = read_gemma4_blocks(source, 131072, 512);
  if (config["hidden_size_per_layer_input"].integer_or(has_key(config, "hidden_size_per_layer_input") ? 0 : 256) != 0)
    add_layer_inputs(a, config, a.all<MlpSpec>().front()->activation);
  if (config["enable_moe_block"].boolean_or(false)) add_experts_beside_mlps(a, config);
  return a;
}

Architecture read_gemma4_unified(const Family::Source& source) { return read_gemma4_blocks(source, 262144, 1024); }

}  // namespace trireme
