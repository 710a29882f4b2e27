// Qwen3.5 and 3.6: mostly gated delta layers, some layers of gated attention, and gains that are stored less 1.

#include <fmt/format.h>

#include "model/families/mixtures.h"

namespace trireme {
namespace {

GatedDeltaSpec read_gated_delta(const Json& config) {
  const auto read_up_to = [&](const char* key, int64_t fallback, int64_t most) {
    const int64_t size = read_size(config[key], fallback);
    if (size > most) config[key].fail(fmt::format("{} is more than {}", size, most));
    return size;
  };
  GatedDeltaSpec delta{.key_heads = read_up_to("linear_num_key_heads", 16, 1024),
                       .value_heads = read_up_to("linear_num_value_heads", 32, 1024),
                       .key_size = read_up_to("linear_key_head_dim", 128, op::DeltaRule::kMaxHeadSize),
                       .value_size = read_up_to("linear_value_head_dim", 128, op::DeltaRule::kMaxHeadSize),
                       .taps = read_up_to("linear_conv_kernel_dim", 4, op::CausalConv::kMostTaps)};
  if (delta.value_heads % delta.key_heads != 0)
    config["linear_num_key_heads"].fail(
        fmt::format("{} does not divide the {} value heads", delta.key_heads, delta.value_heads));
  if (read_activation(config["hidden_act"], "silu") != op::Function::kSilu)
    refuse_feature(config["hidden_act"], "another activation than SiLU in gated delta layers");
  return delta;
}

std::vector<bool> read_linear_blocks(const Json& config, int64_t blocks) {
  const int64_t interval = read_size(config["full_attention_interval"], 4);
  return read_blocks_of_type(config, blocks, "linear_attention",
                             [&](int64_t block) { return (block + 1) % interval != 0; });
}

Architecture read_hybrid(const Family::Source& source, const LlamaDefaults& defaults) {
  const Json& config = source.config;
  // Transformers ignores it, where servers follow it.
  if (const Json gate = config["attn_output_gate"]; !gate.boolean_or(true))
    refuse_feature(gate, "attention with no gate in this family");
  Architecture a = read_llama_like(source, defaults);
  // The convolution finds a sample's start by its positions, which LongRoPE would shift.
  if (a.short_context() > 0)
    refuse_feature(config[config["rope_scaling"] ? "rope_scaling" : "rope_parameters"], "LongRoPE in this family");
  const NormSpec plain_norm = a.final_norm;
  a.final_norm.weight_offset = 1;
  a.names.unused = {"mtp."};
  read_attention_bias(a, config);
  add_head_norms(a);
  const GatedDeltaSpec delta = read_gated_delta(config);
  const std::vector<bool> is_linear = read_linear_blocks(config, a.depth());
  for (int64_t block = 0; block < a.depth(); ++block) {
    std::vector<SublayerSpec>& sublayers = a.blocks[block].sublayers;
    for (SublayerSpec& sublayer : sublayers) sublayer.before->weight_offset = 1;
    std::get<AttentionSpec>(sublayers[0].body).gates_output = true;
    if (!is_linear[block]) continue;
    GatedDeltaSpec& own = sublayers[0].body.emplace<GatedDeltaSpec>(delta);
    own.module = a.names.in_block(block) + "linear_attn";
    own.norm = plain_norm.named(own.module + ".norm");
  }
  return a;
}

}  // namespace

Architecture read_qwen3_5(const Family::Source& source) {
  return read_hybrid(source, {.max_positions = 32768, .kv_heads = 4, .head_size = 256});
}

Architecture read_qwen3_5_moe(const Family::Source& source) {
  const Json& config = source.config;
  Architecture a = read_hybrid(source, {.max_positions = 32768, .mlp_width = 1, .kv_heads = 2, .head_size = 256});
  a.names.experts = ExpertFiles{"gate_proj", "up_proj", "down_proj"};
  const ExpertKeys keys{{{"num_experts"}, 256}, {{"num_experts_per_tok"}, 8}, {{"moe_intermediate_size"}, 512}};
  MlpSpec shared;
  shared.modules = {"shared_expert.gate_proj", "shared_expert.up_proj", "shared_expert.down_proj"};
  shared.width = read_size(config["shared_expert_intermediate_size"], 512);
  for (int64_t block = 0; block < a.depth(); ++block) {
    const std::string in = a.names.in_block(block) + "mlp.";
    MoeSpec& moe = a.blocks[block].sublayers[1].body.emplace<MoeSpec>(read_moe(config, keys, in, op::Function::kSilu));
    moe.dense = in_block(in, shared);
    moe.dense_gate = in + "shared_expert_gate";
  }
  read_balancing(a, config);
  return a;
}

}  // namespace trireme
