// Mixtral, Qwen3-MoE and gpt-oss: Llama's block, with experts in place of its MLP.

#include "model/families/mixtures.h"

#include <fmt/format.h>

#include <algorithm>

namespace trireme {
namespace {

int64_t read_size_up_to(const Json& config, const ExpertKeys::Size& size, int64_t most) {
  const auto given = std::ranges::find_if(size.keys, [&](std::string_view key) { return bool{config[key]}; });
  const Json value = config[given != size.keys.end() ? *given : size.keys.front()];
  const int64_t result = read_size(value, size.fallback);
  if (result > most) value.fail(fmt::format("{} is more than {}", result, most));
  return result;
}

MoeSpec& replace_mlp(Architecture& a, int64_t block, const Json& config, const ExpertKeys& keys) {
  auto& body = a.blocks[block].sublayers[1].body;
  return body.emplace<MoeSpec>(
      read_moe(config, keys, a.names.in_block(block) + "mlp.", std::get<MlpSpec>(body).activation));
}

}  // namespace

MoeSpec read_moe(const Json& config, const ExpertKeys& keys, const std::string& parent, op::Function activation) {
  MoeSpec moe;
  moe.experts.module = parent + "experts";
  moe.experts.count = read_size_up_to(config, keys.count, op::Route::kMostExperts);
  moe.experts.width = read_size_up_to(config, keys.width, 1 << 15);
  moe.experts.activation = activation;
  moe.router.module = parent + "gate";
  moe.router.chosen = read_size_up_to(config, keys.chosen, std::min(moe.experts.count, op::Route::kMostChosen));
  return moe;
}

void read_balancing(Architecture& a, const Json& config, double default_weight) {
  const Json weight = config["router_aux_loss_coef"];
  if (weight.number_or(0) < 0 || weight.number_or(0) > 1e6) weight.fail(weight.shown() + " is not between 0 and 1e6");
  if (a.experts() > 0) a.usual_balancing_weight = static_cast<float>(weight.number_or(default_weight));
  if (config["output_router_logits"].boolean_or(false)) a.balancing_weight = a.usual_balancing_weight;
}

Architecture read_mixtral(const Family::Source& source) {
  const Json& config = source.config;
  if (const Json noise = config["router_jitter_noise"]; noise.number_or(0) != 0)
    refuse_feature(noise, "noise on the experts' input");
  Architecture a = read_llama_like(source, {.max_positions = 131072, .kv_heads = 8, .epsilon = 1e-5});
  set_one_window(a, read_window(config, 0));
  a.names.experts = ExpertFiles{"w1", "w3", "w2", "block_sparse_moe", /*are_targets=*/true};
  const ExpertKeys keys{
      {{"num_local_experts", "num_experts"}, 8}, {{"num_experts_per_tok"}, 2}, {{"intermediate_size"}}};
  for (int64_t block = 0; block < a.depth(); ++block) replace_mlp(a, block, config, keys);
  read_balancing(a, config);
  return a;
}

Architecture read_qwen3_moe(const Family::Source& source) {
  const Json& config = source.config;
  Architecture a = read_llama_like(source, {.max_positions = 32768, .mlp_width = 6144, .kv_heads = 4});
  read_attention_bias(a, config);
  add_head_norms(a);
  set_one_window(a, config["use_sliding_window"].boolean_or(false) ? read_window(config, 4096) : 0);
  a.names.experts = ExpertFiles{.gate = "gate_proj", .up = "up_proj", .down = "down_proj", .are_targets = true};
  const ExpertKeys keys{
      {{"num_experts", "num_local_experts"}, 128}, {{"num_experts_per_tok"}, 8}, {{"moe_intermediate_size"}, 768}};
  const int64_t step = read_size(config["decoder_sparse_step"], 1);
  const std::vector<Json> dense = config["mlp_only_layers"] ? config["mlp_only_layers"].items() : std::vector<Json>();
  for (int64_t block = step - 1; block < a.depth(); block += step) {
    if (std::ranges::count(dense, block, &Json::integer) == 0)
      replace_mlp(a, block, config, keys).router.renormalise = config["norm_topk_prob"].boolean_or(false);
  }
  read_balancing(a, config);
  return a;
}

Architecture read_gpt_oss(const Family::Source& source) {
  const Json& config = source.config;
  if (const Json slope = config["swiglu_alpha"]; slope.number_or(1.702) != 1.702)
    refuse_feature(slope, "another gate than gpt-oss's");
  Architecture a = read_llama_like(source, {.max_positions = 131072, .kv_heads = 8, .head_size = 64, .epsilon = 1e-5});
  set_windows(a, config, read_window(config, 128), [](int64_t block) { return block % 2 == 0; });
  const ExpertKeys keys{
      {{"num_local_experts", "num_experts"}, 128}, {{"num_experts_per_tok"}, 4}, {{"intermediate_size"}}};
  for (int64_t block = 0; block < a.depth(); ++block) {
    auto& attention = std::get<AttentionSpec>(a.blocks[block].sublayers[0].body);
    attention.qkv_bias = attention.out_bias = config["attention_bias"].boolean_or(true);
    attention.sinks = a.names.in_block(block) + "self_attn.sinks";
    MoeSpec& moe = replace_mlp(a, block, config, keys);
    moe.router.module = a.names.in_block(block) + "mlp.router";
    moe.router.bias = moe.experts.bias = moe.experts.transposed = true;
    moe.experts.activation = op::Function::kClampedSwish;
    moe.experts.limit = read_scale(config["swiglu_limit"], 7);
  }
  read_balancing(a, config);
  return a;
}

}  // namespace trireme
