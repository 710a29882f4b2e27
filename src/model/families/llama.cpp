// Llama, and the families that differ from it in a few options of its layers.

#include "model/families/llama.h"

#include <fmt/format.h>

namespace trireme {
namespace {

AttentionSpec read_attention(const Family::Source& source, const LlamaDefaults& defaults, int64_t width) {
  const Json& config = source.config;
  if (config["rope_interleaved"].boolean_or(false))
    refuse_feature(config["rope_interleaved"], "interleaved rotary pairs");
  AttentionSpec a{
      .modules = AttentionSpec::Modules{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"},
      .heads = read_size(config["num_attention_heads"], defaults.heads),
      .dropout = read_rate(config["attention_dropout"], 0)};
  const Json kv_heads = config["num_key_value_heads"];
  a.kv_heads =
      read_size(kv_heads, has_key(config, "num_key_value_heads") ? a.heads : defaults.kv_heads.value_or(a.heads));
  read_head_size(a, width, config["num_attention_heads"], kv_heads,
                 config["head_dim"] ? read_size(config["head_dim"]) : defaults.head_size);
  if (a.head_size % 2 != 0 || a.head_size > op::Attention::kMaxHeadSize) {
    config["head_dim"].fail(
        fmt::format("the head size, {}, is odd or above {}", a.head_size, op::Attention::kMaxHeadSize));
  }
  a.rope = read_rope(config, source.rope.front(), a.head_size, defaults.max_positions);
  return a;
}

void read_mlp_bias(Architecture& a, const Json& config) {
  for (MlpSpec* mlp : a.all<MlpSpec>()) mlp->bias = config["mlp_bias"].boolean_or(false);
}

Architecture read_qwen(const Family::Source& source, std::optional<int64_t> head_size) {
  const Json& config = source.config;
  if (config["use_mrope"].boolean_or(false)) refuse_feature(config["use_mrope"], "multimodal rotary positions");
  if (config["dual_chunk_attention_config"])
    refuse_feature(config["dual_chunk_attention_config"], "dual chunk attention");
  Architecture a = read_llama_like(source, {.max_positions = 32768, .kv_heads = 32, .head_size = head_size});
  const int64_t window = config["use_sliding_window"].boolean_or(false) ? read_window(config, 4096) : 0;
  const int64_t first_sliding = config["max_window_layers"].integer_or(28);
  set_windows(a, config, window, [&](int64_t block) { return block >= first_sliding; });
  return a;
}

}  // namespace

Architecture read_llama_like(const Family::Source& source, const LlamaDefaults& defaults) {
  const Json& config = source.config;
  Architecture a{.names = TensorNames{.base = source.base,
                                      .block = source.base + "layers.",
                                      .embedding = source.base + "embed_tokens",
                                      .head = "lm_head",
                                      .derived = {"rotary_emb.inv_freq"}},
                 .vocabulary = read_size(config["vocab_size"], defaults.vocabulary),
                 .width = read_size(config["hidden_size"], defaults.width),
                 .final_norm = NormSpec{source.base + "norm", read_scale(config["rms_norm_eps"], defaults.epsilon)},
                 .head = {.tied = config["tie_word_embeddings"].boolean_or(defaults.tied)},
                 .initialiser = {.deviation = read_scale(config["initializer_range"], 0.02)}};
  a.padding_id = read_padding_id(config, a.vocabulary, defaults.padding_id);
  const int64_t blocks = read_block_count(config["num_hidden_layers"], defaults.blocks);
  const AttentionSpec attention = read_attention(source, defaults, a.width);
  const MlpSpec mlp{.modules = MlpSpec::Modules{"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"},
                    .width = read_size(config["intermediate_size"], defaults.mlp_width),
                    .activation = read_activation(config[defaults.activation_key], defaults.activation)};
  a.max_positions = attention.rope.max_positions;
  for (int64_t block = 0; block < blocks; ++block) {
    const std::string in = a.names.in_block(block);
    a.blocks.push_back({{{a.final_norm.named(in + "input_layernorm"), in_block(in, attention)},
                         {a.final_norm.named(in + "post_attention_layernorm"), in_block(in, mlp)}}});
  }
  return a;
}

void read_attention_bias(Architecture& a, const Json& config) {
  for (AttentionSpec* attention : a.all<AttentionSpec>())
    attention->qkv_bias = attention->out_bias = config["attention_bias"].boolean_or(false);
}

void add_head_norms(Architecture& a) {
  for (int64_t block = 0; AttentionSpec * attention : a.all<AttentionSpec>()) {
    const std::string in = a.names.in_block(block++);
    attention->query_norm = a.final_norm.named(in + "self_attn.q_norm");
    attention->key_norm = a.final_norm.named(in + "self_attn.k_norm");
  }
}

void set_windows(Architecture& a, const Json& config, int64_t window, const std::function<bool(int64_t)>& slides) {
  const std::vector<bool> sliding = read_blocks_of_type(config, a.depth(), "sliding_attention", slides);
  for (size_t block = 0; AttentionSpec * attention : a.all<AttentionSpec>()) {
    if (const Json types = config["layer_types"]; types && sliding[block] && window == 0)
      types.items()[block].fail("this block slides, but the config has no window in use");
    attention->window = sliding[block++] ? window : 0;
  }
}

void set_one_window(Architecture& a, int64_t window) {
  for (AttentionSpec* attention : a.all<AttentionSpec>()) attention->window = window;
}

void add_sandwich_norms(Architecture& a) {
  for (int64_t block = 0; block < a.depth(); ++block) {
    const auto norm = [&](const char* name) { return a.final_norm.named(a.names.in_block(block) + name); };
    std::vector<SublayerSpec>& sublayers = a.blocks[block].sublayers;
    sublayers[0].before = norm("input_layernorm");
    sublayers[0].after = norm("post_attention_layernorm");
    sublayers[1].before = norm("pre_feedforward_layernorm");
    sublayers[1].after = norm("post_feedforward_layernorm");
  }
}

int64_t read_window(const Json& config, int64_t fallback) {
  if (config["sliding_window"]) return read_size(config["sliding_window"]);
  return has_key(config, "sliding_window") ? 0 : fallback;
}

Architecture read_llama(const Family::Source& source) {
  Architecture a = read_llama_like(source, {.max_positions = 2048});
  read_attention_bias(a, source.config);
  read_mlp_bias(a, source.config);
  return a;
}

Architecture read_mistral(const Family::Source& source) {
  Architecture a = read_llama_like(source, {.max_positions = 131072, .kv_heads = 8});
  set_windows(a, source.config, read_window(source.config, 4096), [](int64_t /*block*/) { return true; });
  return a;
}

Architecture read_ministral3(const Family::Source& source) {
  Architecture a = read_llama_like(
      source, {.max_positions = 262144, .kv_heads = 8, .head_size = 128, .epsilon = 1e-5, .padding_id = 11});
  set_one_window(a, read_window(source.config, 0));
  return a;
}

Architecture read_qwen2(const Family::Source& source) {
  Architecture a = read_qwen(source, std::nullopt);
  for (AttentionSpec* attention : a.all<AttentionSpec>()) attention->qkv_bias = true;
  return a;
}

Architecture read_qwen3(const Family::Source& source) {
  Architecture a = read_qwen(source, 128);
  read_attention_bias(a, source.config);
  add_head_norms(a);
  return a;
}

// Its three axes of positions, which `mrope_section` shares the pairs between, are all equal in a text.
Architecture read_qwen3_vl_text(const Family::Source& source) {
  Architecture a = read_llama_like(source, {.max_positions = 128000, .kv_heads = 32, .head_size = 128});
  read_attention_bias(a, source.config);
  add_head_norms(a);
  return a;
}

Architecture read_smollm3(const Family::Source& source) {
  const Json& config = source.config;
  Architecture a = read_llama_like(source, {.max_positions = 32768, .kv_heads = 4, .padding_id = 128004, .tied = true});
  read_attention_bias(a, config);
  read_mlp_bias(a, config);

  // Despite its name, the list has 1 for the blocks that do have rope.
  const Json list = config["no_rope_layers"];
  const std::vector<Json> rotates = list ? list.items() : std::vector<Json>();
  if (list && std::ssize(rotates) < a.depth())
    list.fail(fmt::format("it has {} entries for {} blocks", rotates.size(), a.depth()));
  const int64_t interval = read_size(config["no_rope_layer_interval"], 4);
  const std::vector<AttentionSpec*> layers = a.all<AttentionSpec>();
  for (int64_t block = 0; block < a.depth(); ++block) {
    if (list ? rotates[block].integer() == 0 : (block + 1) % interval == 0) layers[block]->rope = {};
  }
  const int64_t window = config["use_sliding_window"].boolean_or(false) ? read_window(config, 0) : 0;
  set_windows(a, config, window, [&](int64_t block) { return !layers[block]->rope; });
  return a;
}

// Transformers computes nothing with its `embd_pdrop`.
Architecture read_phi3(const Family::Source& source) {
  Architecture a = read_llama_like(source, {.max_positions = 4096, .epsilon = 1e-5, .padding_id = 32000});
  set_one_window(a, read_window(source.config, 0));
  for (int64_t block = 0; block < a.depth(); ++block) {
    const std::string in = a.names.in_block(block);
    std::vector<SublayerSpec>& sublayers = a.blocks[block].sublayers;
    AttentionSpec::Modules& attention = std::get<AttentionSpec>(sublayers[0].body).modules;
    MlpSpec::Modules& mlp = std::get<MlpSpec>(sublayers[1].body).modules;
    attention.query = attention.key = attention.value = in + "self_attn.qkv_proj";
    mlp.gate = mlp.up = in + "mlp.gate_up_proj";
    sublayers[0].dropout = sublayers[1].dropout = read_rate(source.config["resid_pdrop"], 0);
  }
  return a;
}

}  // namespace trireme
