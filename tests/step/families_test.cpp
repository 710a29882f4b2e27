// What the families, dropout, adapters and frozen parameters must keep in every layout.

#include <cmath>

#include "base/json.h"
#include "model/config.h"
#include "plan/footprint.h"
#include "step/rig.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using enum Offload;

Architecture family(const std::string& type, const std::string& more) {
  const std::string text = R"({"model_type": ")" + type + R"(", "vocab_size": 131, "hidden_size": 16, "d_model": 16,
      "intermediate_size": 24, "num_hidden_layers": 4, "n_layers": 4, "num_attention_heads": 4, "n_heads": 4,
      "num_key_value_heads": 4, "max_position_embeddings": 64, "max_seq_len": 64, "layer_norm_eps": 1e-3, )" +
                           more + "}";
  return read_model_config(Json::parse(text, "config.json", "unused")).architecture;
}

// Between them they have every feature, and dropout at every site.
Architecture model(std::string_view name) {
  Architecture a = family("qwen3", R"("head_dim": 4, "attention_dropout": 0.2, "use_sliding_window": true,
      "sliding_window": 5, "max_window_layers": 2)");
  if (name.starts_with("gpt2")) a = family("gpt2", R"("scale_attn_by_inverse_layer_idx": true)");
  if (name.starts_with("bert")) a = family("roberta", R"("id_channels": {"age": 7})");
  if (name == "mpt") {
    a = family("mpt", R"("attn_config": {"alibi": true, "attn_pdrop": 0.1}, "resid_pdrop": 0.2, "emb_pdrop": 0.3,
        "logit_scale": 0.5, "tie_word_embeddings": false)");
  }
  if (name.starts_with("gemma2"))
    a = family("gemma2", R"("head_dim": 4, "num_key_value_heads": 2, "sliding_window": 5, "query_pre_attn_scalar": 3,
        "attn_logit_softcapping": 1, "final_logit_softcapping": 2, "attention_bias": true)");
  if (name.starts_with("gemma3"))
    a = family("gemma3_text",
               R"("head_dim": 4, "num_key_value_heads": 1, "sliding_window": 5, "sliding_window_pattern": 2)");
  if (name == "smollm3")
    a = family("smollm3", R"("no_rope_layer_interval": 2, "use_sliding_window": true, "sliding_window": 5)");
  if (name == "ministral3") {
    a = family("ministral3", R"("head_dim": 4, "rope_parameters": {"rope_type": "yarn", "factor": 4,
        "original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.5})");
  }
  if (name.starts_with("phi3")) {
    a = family("phi3",
               R"("num_attention_heads": 4, "num_key_value_heads": 2, "partial_rotary_factor": 0.5, "resid_pdrop": 0.1,
        "original_max_position_embeddings": 16, "rope_scaling": {"type": "longrope", "short_factor": [1], "long_factor": [3]})");
  }
  if (name.starts_with("modernbert")) {
    a = family("modernbert",
               R"("local_attention": 6, "attention_dropout": 0.1, "mlp_dropout": 0.2, "embedding_dropout": 0.1,
        "norm_eps": 1e-3)");
  }
  if (name.starts_with("life2vec")) {
    a = family("life2vec", R"("hidden_ff": 24, "n_encoders": 4, "n_local": 3, "local_window_size": 5, "max_length": 48,
        "num_random_features": 9)");
    a.channels[0].size = a.channels[1].size = 3;  // for `samples_for`: at larger times, a small step turns a phase
  }
  const std::string experts = R"("num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 6, "head_dim": 4,
      "output_router_logits": true, "router_aux_loss_coef": 0.1, )";
  const std::string delta = R"("head_dim": 8, "full_attention_interval": 2, "linear_num_key_heads": 4,
      "linear_num_value_heads": 8, "linear_key_head_dim": 6, "linear_value_head_dim": 4, "rms_norm_eps": 1e-3)";
  const std::string gemma4 = R"("head_dim": 4, "global_head_dim": 8, "num_key_value_heads": 2, "sliding_window": 5,
      "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"], )";
  if (name.starts_with("qwen3_5")) a = family("qwen3_5_text", delta);
  if (name.starts_with("qwen3_5_moe"))
    a = family("qwen3_5_moe_text", experts + R"("shared_expert_intermediate_size": 8, )" + delta);
  if (name.starts_with("qwen3_moe")) a = family("qwen3_moe", experts + R"("mlp_only_layers": [1])");
  if (name.starts_with("gpt_oss")) a = family("gpt_oss", experts + R"("intermediate_size": 6, "sliding_window": 5)");
  if (name.starts_with("gemma4_e"))
    a = family(
        "gemma4_text",
        gemma4 +
            R"("num_kv_shared_layers": 2, "hidden_size_per_layer_input": 8, "rms_norm_eps": 1e-2, "vocab_size_per_layer_input": 131)");
  if (name.starts_with("gemma4_moe")) {
    a = family("gemma4_text",
               gemma4 + R"("enable_moe_block": true, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 6,
        "hidden_size_per_layer_input": 0, "attention_k_eq_v": true, "num_global_key_value_heads": 1)");
  }
  if (name.ends_with("_adapted")) a.lora = {.rank = 2, .alpha = 3, .dropout = a.experts() > 0 ? 0 : 0.1F};
  if (name == "gemma3_lora" || name == "phi3_lora" || name == "modernbert_lora")
    a.lora = {.rank = 2, .alpha = 3, .dropout = 0.1F};
  if (name == "qwen3_lora")
    a.lora = {.rank = 2, .alpha = 3, .dropout = 0.25F, .targets = {"q_proj", "v_proj", "up_proj", "down_proj"}};
  if (name == "gpt2_lora") a.lora = {.rank = 3, .alpha = 2};
  if (name.ends_with("_rows")) a.lora = {.rank = 2, .alpha = 3, .tokens = {0, 31, 32, 33, 34, 65, 66, 100, 130}};
  if (name == "bert_lora_new_tokens") {
    a.lora = {.rank = 2, .alpha = 3, .targets = {"value", "output.dense"}};
    a.has_new_tokens = a.channels[1].is_new = true;
  }
  if (name.ends_with("_head")) a.lora = {.rank = 2, .alpha = 3, .dropout = 0.25F, .targets = {"v_proj", "lm_head"}};
  if (name.ends_with("_nf4")) {
    a.lora = {.rank = 2, .alpha = 3};
    a.quantization = {kNf4};
  }
  if (name == "bert_frozen_below") a.frozen = {"embeddings", "layer.[01]", "query.weight"};
  if (name == "gpt2_only_table") a.frozen = {"*", "!wte"};
  return a;
}

SampleSet samples_for(const Architecture& architecture) {
  SampleSet plain = random_samples({11, 40, 23, 5, 31}, 2);
  if (!architecture.head.fills_masks) return plain;
  SampleSet masked;
  for (const Sample& sample : all_of(plain)) {
    std::vector<int32_t> labels(sample.length(), kNoTarget);
    for (size_t t = 1; t < labels.size(); t += 3) labels[t] = sample.ids[t - 1];
    std::vector<int32_t> channels;
    for (const IdChannel& channel : architecture.channels) {
      for (const int32_t id : sample.ids) channels.push_back(id % static_cast<int32_t>(channel.size));
    }
    const std::vector<int32_t> order(architecture.auxiliary_head ? 1 : 0, static_cast<int32_t>(masked.size() % 3));
    masked.add({.ids = sample.ids,
                .labels = labels,
                .channels = channels,
                .prediction = Prediction::kInPlace,
                .extra = order});
  }
  return masked;
}

class FromTensors final : public WeightSource {
 public:
  explicit FromTensors(const Tensors& tensors) : tensors_(tensors) {}
  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    std::copy_n(&tensors_.at(parameter.name)[first], values.size(), values.begin());
  }
  DType dtype() const override { return DType::kF32; }
  uint64_t fingerprint() const override { return 0; }

 private:
  const Tensors& tensors_;
};

struct History {
  Tensors initial;
  Tensors gradients;
  Tensors weights;
  double loss = 0;
  double gradient_norm = 0;
  double evaluation = 0;
  double balancing_loss = 0;
  ExpertLoad load;
  int64_t saved_elements = 0;
};

class Family : public ::testing::TestWithParam<const char*> {
 protected:
  History train(const Layout& layout, Recompute recompute, int64_t microbatch_tokens) const {
    StepSettings settings = settings_for(architecture_, samples_);
    settings.layout = layout;
    settings.recompute = recompute;
    settings.microbatch_tokens = microbatch_tokens;
    settings.stripe_tokens = 8;  // these two as on GPUs
    settings.shared_rank = layout.ranks > 1 ? 256 : 0;
    settings.optimizer = {.epsilon = 1e-4, .weight_decay = 0.1, .clip_norm = 0.1};
    std::vector<History> histories(layout.ranks);
    run_as_ranks(layout.ranks, [&](Collectives& world) {
      History& history = histories[world.rank()];
      Rig rig(settings, nullptr, &world);
      history.initial = rig.weights();
      rig->update(all_of(samples_), 0, 1e-3);
      const UpdateResult result = rig->update(all_of(samples_), 1, 1e-3);
      history.loss = result.score.loss();
      history.gradient_norm = result.gradient_norm;
      history.balancing_loss = result.balancing_loss.value_or(0);
      history.load = result.expert_load.value_or(ExpertLoad{});
      history.gradients = rig.gradients();
      history.evaluation = rig->evaluate(all_of(samples_)).loss();
      history.weights = rig.weights();
      if (!architecture_.lora.tokens.empty()) {  // a rank's copy of a table may hold the rows that it last used
        for (const std::string& table : {architecture_.names.embedding, architecture_.names.head}) {
          if (history.initial.contains(table + ".weight")) restore_rows(history, table + ".weight");
        }
      }
      for (const KeptPiece& kept : rig->state().pieces_to_save()) history.saved_elements += kept.piece.size;
    });
    for (int rank = 1; rank < layout.ranks; ++rank) histories[0].saved_elements += histories[rank].saved_elements;
    drop_key_biases(histories[0].gradients, architecture_);
    return histories[0];
  }

  void restore_rows(History& history, const std::string& table) const {
    for (const int32_t id : architecture_.lora.tokens) {
      const int64_t first = id * architecture_.width;
      std::copy_n(&history.initial.at(table)[first], architecture_.width, &history.weights.at(table)[first]);
    }
  }

  Architecture architecture_ = model(GetParam());
  SampleSet samples_ = samples_for(architecture_);
};

TEST_P(Family, TrainsInEveryLayoutAsInOneProcess) {
  const History expected = train({}, Recompute::kNone, samples_.tokens());
  const ParameterTable table(architecture_, 1);
  for (const Parameter* p : table.parameters()) {
    if (!p->format && (p->role == Role::kMatrix || !p->trains)) {
      EXPECT_EQ(expected.weights.at(p->name) != expected.initial.at(p->name), p->trains) << p->name;
    }
  }
  std::vector<Layout> layouts = {{.ranks = 4, .tensor = 4},
                                 {.ranks = 3, .zero = 3},
                                 {.ranks = 2, .zero = 1, .offload = kOptimizer},
                                 {.ranks = 4, .pipeline = 2, .interleave = 2, .zero = 2},
                                 {.ranks = 4, .pipeline = 4, .offload = kOptimizer},
                                 {.ranks = 8, .tensor = 2, .pipeline = 2, .zero = 3, .offload = kAll}};
  if (architecture_.lora) layouts.push_back({.ranks = 2, .offloads_tables = true});
  if (architecture_.experts() > 0) {
    layouts.insert(layouts.end(), {{.ranks = 8, .zero = 1, .expert = 8},
                                   {.ranks = 6, .zero = 3, .shard_group = 3, .expert = 2},
                                   {.ranks = 4, .zero = 2, .offload = kOptimizer, .expert = 2},
                                   {.ranks = 4, .expert = 2},
                                   {.ranks = 16, .tensor = 2, .pipeline = 2, .interleave = 2, .zero = 3, .expert = 2}});
  }
  for (Layout& layout : layouts) {
    if (!architecture_.blocks[0].splits_over(layout.tensor)) layout.tensor = 1;
  }
  int64_t kept = 0;
  for (const Parameter* p : table.parameters()) kept += p->trains ? p->size() : 0;
  for (size_t i = 0; i < layouts.size(); ++i) {
    SCOPED_TRACE(i);
    const History actual = train(layouts[i], static_cast<Recompute>((i + 1) % 4), 48);
    EXPECT_NEAR(actual.loss, expected.loss, 1e-5 * expected.loss);
    EXPECT_NEAR(actual.gradient_norm, expected.gradient_norm, 1e-4 * expected.gradient_norm);
    EXPECT_NEAR(actual.evaluation, expected.evaluation, 1e-5 * expected.evaluation);
    EXPECT_NEAR(actual.balancing_loss, expected.balancing_loss, 1e-5 * expected.balancing_loss);
    EXPECT_EQ(actual.load.busiest, expected.load.busiest);
    EXPECT_EQ(actual.load.idle, expected.load.idle);
    EXPECT_TRUE(are_close(actual.gradients, expected.gradients, 1e-4));
    EXPECT_TRUE(are_close(actual.weights, expected.weights, 1e-5));
    EXPECT_EQ(actual.saved_elements, 3 * kept);
  }
}

// PyTorch draws other masks, so this is held to finite differences: along each gradient, the slope is its norm.
TEST_P(Family, GradientsWithDropoutAreThoseOfTheLoss) {
  architecture_.padding_id = -1;
  architecture_.quantization.stays_packed = false;  // so that the moved weights can be loaded
  // The loss jumps where a token changes its experts, and leaves the balancing loss out.
  for (MoeSpec* moe : architecture_.all<MoeSpec>()) moe->router.chosen = moe->experts.count;
  architecture_.balancing_weight = 0;
  architecture_.blocks.resize(architecture_.layer_inputs ? 4 : (architecture_.frozen.empty() ? 1 : 3));
  Rig rig(settings_for(architecture_, samples_));
  const Tensors weights = rig.weights();
  const std::vector<Sample> batch = {samples_[0], samples_[3]};
  rig->update(batch, 7, 0);
  Tensors gradients = rig.gradients();
  drop_key_biases(gradients, architecture_);
  std::erase_if(gradients, [](const auto& entry) { return entry.first.ends_with("projection_matrix"); });
  for (const auto& [name, gradient] : gradients) {
    double squares = 0;
    for (const float value : gradient) squares += value * value;
    const double norm = std::sqrt(squares);
    const double step = std::min(0.02, 1e-3 / norm);
    double slope = 0;
    for (const double sign : {1, -1}) {
      Tensors moved = weights;
      for (size_t i = 0; i < gradient.size(); ++i)
        moved[name][i] += static_cast<float>(sign * step * gradient[i] / norm);
      rig->load(FromTensors(moved));
      slope += sign * rig->update(batch, 7, 0).score.loss() / (2 * step);
    }
    EXPECT_NEAR(slope, norm, 0.01 * norm + 2e-5) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Sample, Family,
                         ::testing::Values("qwen3", "gpt2", "mpt", "bert", "qwen3_lora", "gpt2_lora",
                                           "bert_lora_new_tokens", "bert_frozen_below", "gpt2_only_table", "qwen3_rows",
                                           "gpt2_tied_rows", "gemma2", "gemma3", "gemma3_lora", "gemma2_rows",
                                           "smollm3", "ministral3", "phi3", "phi3_lora", "modernbert",
                                           "modernbert_lora", "qwen3_5", "qwen3_5_adapted", "qwen3_5_moe", "qwen3_moe",
                                           "qwen3_moe_adapted", "gpt_oss", "gpt_oss_adapted", "gemma4_e",
                                           "gemma4_e_adapted", "gemma4_moe", "life2vec", "life2vec_adapted",
                                           "qwen3_head", "qwen3_nf4", "qwen3_5_moe_nf4", "gpt_oss_nf4"),
                         [](const auto& each) { return each.param; });

// Those of the embedding, the softmax, the branches, the MLP's hidden state and the adapters.
void set_dropout(Architecture& a, int site, float rate) {
  SublayerSpec& first = a.blocks.front().sublayers.front();
  const std::array rates = {first.norms_stream ? &first.stream_dropout : &a.embedding_dropout,
                            &a.all<AttentionSpec>().back()->dropout, &first.dropout, &a.all<MlpSpec>().back()->dropout,
                            &a.lora.dropout};
  *rates.at(site) = rate;
}

TEST(Dropout, EachRateActsInTrainingOnlyAndDrawsAnewForEachSeedUpdateAndSample) {
  for (const char* name : {"gpt2_lora", "bert_lora_new_tokens"}) {
    for (int site = 0; site < 5; ++site) {
      Architecture a = model(name);
      remove_dropout(a);
      const SampleSet samples = samples_for(a);
      StepSettings settings = settings_for(a, samples);
      const std::vector<Sample> one = {samples[1]};
      const double plain = Rig(settings)->update(one, 0, 0).score.loss();

      set_dropout(settings.architecture, site, 0.3F);
      Rig rig(settings);
      const double dropped = rig->update(one, 0, 0).score.loss();
      EXPECT_EQ(rig->evaluate(one).loss(), plain);
      EXPECT_EQ(rig->update(one, 0, 0).score.loss(), dropped);
      settings.seed = 1;
      for (const double other :
           {plain, rig->update(one, 1, 0).score.loss(), Rig(settings)->update(one, 0, 0).score.loss(),
            rig->update(std::vector{samples[1], samples[1]}, 0, 0).score.loss()})
        EXPECT_GT(std::abs(other - dropped), 1e-5) << name << " " << site;
    }
  }
}

TEST(Lora, FrozenWeightsTakeTwoBytesEachAndNoMatmulsForTheirGradients) {
  Architecture a = family("llama", R"("hidden_size": 512, "intermediate_size": 2048, "vocab_size": 4096)");
  const SampleSet samples = random_samples({64});
  StepSettings settings = settings_for(a, samples);
  settings.dtypes.compute = DType::kBF16;
  TracedRank full(settings, 0);
  settings.architecture.lora = {.rank = 8, .alpha = 16};
  TracedRank lora(settings, 0);

  const int64_t frozen = ParameterTable(a, 1).parameter_count();
  const int64_t trained = ParameterTable(settings.architecture, 1).trained_count();
  EXPECT_EQ(trained, 4 * 8 * (4 * (512 + 512) + 3 * (512 + 2048)));
  EXPECT_EQ(lora.device_arena.used()[Use::kWeights], 2 * frozen + 6 * trained);
  EXPECT_EQ(lora.device_arena.used()[Use::kGradients], 4 * trained);
  EXPECT_EQ(lora.device_arena.used()[Use::kOptimizer], 8 * trained);
  for (TracedRank* rank : {&full, &lora}) rank->step.update(all_of(samples), 0, 0);
  EXPECT_NEAR(lora.device.flops() / full.device.flops(), 2.0 / 3, 0.03);
}

}  // namespace
}  // namespace trireme::test
