#include "diagnose/self_test/tiny_models.h"

#include <fmt/format.h>

#include <vector>

#include "model/config.h"
#include "model/families/classifiers.h"

namespace trireme {
namespace {

constexpr DType kBF16 = DType::kBF16;

// `fields` are those of a config.json.
TinyModel tiny(std::string name, std::string_view fields) {
  const std::string config = fmt::format(R"({{"vocab_size": 135, {}}})", fields);
  StepSettings settings{.architecture = read_model_config(Json::parse(config, name, "report this bug")).architecture,
                        .dtypes = {.compute = kBF16},
                        .head = {.logit_bytes = 16 << 10, .ids = 72},  // several chunks and slices
                        .seed = 17};
  // Large enough that attention is not flat.
  settings.architecture.initialiser = {.deviation = 0.1F};
  // With the usual epsilon, AdamW would blow the rounding noise in a gradient near zero up to a whole step.
  settings.optimizer = {.lr = 4e-3, .epsilon = 1e-3, .weight_decay = 0.1};
  return {std::move(name), std::move(settings)};
}

TinyModel tiny_qlora() {
  TinyModel qlora = tiny("llama in NF4, with its blocks' inputs offloaded", R"(
      "model_type": "llama", "hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 3, "head_dim": 32,
      "num_attention_heads": 1, "num_key_value_heads": 1)");
  qlora.settings.architecture.quantization = {kNf4};
  qlora.settings.architecture.lora = {.rank = 8, .alpha = 16, .targets = {"q_proj", "down_proj", "lm_head"}};
  qlora.settings.recompute = Recompute::kOffload;
  qlora.settings.layout.offloads_tables = true;
  return qlora;
}

TinyModel tiny_life2vec() {
  TinyModel life2vec = tiny("life2vec", R"(
      "model_type": "life2vec", "hidden_size": 56, "hidden_ff": 40, "n_encoders": 1, "n_heads": 2, "n_local": 1,
      "local_window_size": 9, "num_random_features": 20, "max_length": 80)");
  // A gain starts at 0, which would hide its branch.
  for (SublayerSpec& sublayer : life2vec.settings.architecture.blocks[0].sublayers) sublayer.gain->initial_value = 0.5F;
  EventEmbeddingSpec& events = *life2vec.settings.architecture.event_embedding;
  events.times[0].gain.initial_value = events.times[1].gain.initial_value = events.segment_gain.initial_value = 0.1F;
  return life2vec;
}

std::vector<TinyModel> make_models() {
  TinyModel qwen3 = tiny("qwen3 with adapters", R"(
      "model_type": "qwen3", "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 128,
      "num_attention_heads": 1, "num_key_value_heads": 1)");
  qwen3.settings.architecture.lora = {.rank = 8, .alpha = 16, .dropout = 0.1F};
  qwen3.settings.recompute = Recompute::kSelective;
  qwen3.settings.shared_rank = 256;  // as in a real job on a GPU, like the head in one slice
  qwen3.settings.head.ids = 256;

  TinyModel mistral = tiny("mistral with everything offloaded", R"(
      "model_type": "mistral", "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "head_dim": 64,
      "num_attention_heads": 1, "num_key_value_heads": 1, "sliding_window": 20)");
  mistral.settings.layout = {.zero = 3, .offload = Offload::kAll};
  mistral.settings.recompute = Recompute::kFull;

  TinyModel mpt = tiny("mpt with its optimizer offloaded", R"(
      "model_type": "mpt", "d_model": 64, "expansion_ratio": 1, "n_layers": 2, "n_heads": 2, "max_seq_len": 128,
      "no_bias": true, "logit_scale": 0.7, "attn_config": {"alibi": true, "clip_qkv": 6})");
  mpt.settings.layout = {.zero = 2, .offload = Offload::kOptimizer};

  TinyModel gpt2 = tiny("gpt2 with dropout", R"(
      "model_type": "gpt2", "n_embd": 64, "n_inner": 64, "n_layer": 2, "n_head": 1, "n_positions": 128)");
  gpt2.settings.head.ids = 256;

  TinyModel bert = tiny("bert", R"(
      "model_type": "bert", "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2,
      "num_attention_heads": 1, "max_position_embeddings": 128, "attention_probs_dropout_prob": 0)");

  TinyModel gemma2 = tiny("gemma2 with caps", R"(
      "model_type": "gemma2", "hidden_size": 40, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 32,
      "num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 20, "query_pre_attn_scalar": 24,
      "attn_logit_softcapping": 2, "final_logit_softcapping": 3)");

  TinyModel phi3 = tiny("phi3 with partial rope", R"(
      "model_type": "phi3", "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1,
      "num_attention_heads": 1, "partial_rotary_factor": 0.75)");

  TinyModel modernbert = tiny("modernbert", R"(
      "model_type": "modernbert", "hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2,
      "num_attention_heads": 1, "local_attention": 16)");

  TinyModel qwen3_5 = tiny("qwen3.5 with a gated delta layer", R"(
      "model_type": "qwen3_5_text", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 32,
      "num_attention_heads": 1, "num_key_value_heads": 1, "full_attention_interval": 2, "linear_num_key_heads": 1,
      "linear_num_value_heads": 2, "linear_key_head_dim": 16, "linear_value_head_dim": 16, "rms_norm_eps": 1e-3)");

  // Each token takes every expert, since a choice that rounding tips would part two devices' runs for good.
  TinyModel gpt_oss = tiny("gpt-oss with sinks and experts", R"(
      "model_type": "gpt_oss", "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 32,
      "num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 20, "num_local_experts": 3,
      "num_experts_per_tok": 3, "output_router_logits": true)");

  // Its scores have no scale. A large epsilon shrinks its queries and keys, or attention would be so sharp as to
  // amplify rounding.
  TinyModel gemma4 = tiny("gemma4 with shared keys, per-layer inputs and experts", R"(
      "model_type": "gemma4_text", "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 16,
      "global_head_dim": 16, "num_attention_heads": 2, "num_key_value_heads": 1, "num_kv_shared_layers": 1,
      "layer_types": ["full_attention", "full_attention"], "hidden_size_per_layer_input": 8,
      "vocab_size_per_layer_input": 135, "enable_moe_block": true, "num_experts": 2, "top_k_experts": 2,
      "moe_intermediate_size": 16, "rms_norm_eps": 0.5)");

  TinyModel dpo = tiny_qwen2(64);
  dpo.name = "qwen2 under DPO";
  dpo.settings.dtypes = {.compute = kBF16};
  dpo.settings.objective = {.name = ObjectiveSettings::Name::kDpo, .beta = 0.002};

  TinyModel classifier = modernbert;
  classifier.name = "modernbert as a classifier";
  classifier.settings.objective.name = ObjectiveSettings::Name::kClassification;
  // Its loss is the mean of only five terms, so the rounding of logits that are not small would show in it.
  classifier.settings.architecture.initialiser.deviation = 0.02F;
  classifier.settings.optimizer.lr /= 16;
  add_classifier(classifier.settings.architecture,
                 Json::parse(R"({"classifier_pooling": "mean", "classifier_dropout": 0.1})", "", ""));

  return {tiny_qwen2(64),        std::move(qwen3),      std::move(mistral), std::move(mpt),
          std::move(gpt2),       std::move(bert),       std::move(gemma2),  std::move(phi3),
          std::move(modernbert), std::move(qwen3_5),    std::move(gpt_oss), std::move(gemma4),
          std::move(dpo),        std::move(classifier), tiny_life2vec(),    tiny_qlora()};
}

}  // namespace

TinyModel tiny_qwen2(int64_t head_size) {
  TinyModel qwen2 = tiny("qwen2", fmt::format(R"(
      "model_type": "qwen2", "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": {},
      "num_attention_heads": 2, "num_key_value_heads": 1, "tie_word_embeddings": true)",
                                              head_size));
  qwen2.settings.dtypes = {kBF16, kBF16, kBF16, kBF16};
  qwen2.settings.head.logit_bytes = 1 << 20;  // one chunk, as the head needs if its gradient is to be bf16
  return qwen2;
}

std::span<const TinyModel> tiny_models() {
  static const std::vector<TinyModel> models = make_models();
  return models;
}

}  // namespace trireme
