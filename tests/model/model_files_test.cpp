#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "model/config.h"
#include "model/file_tensors.h"
#include "model/weight_source.h"
#include "store/weight_files.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

// Later keys replace earlier ones.
Architecture architecture_with(const std::string& more = "") {
  const TempFolder folder;
  return read_model_config(folder.write("config.json", R"({"model_type": "llama", "vocab_size": 10, "hidden_size": 8,
      "intermediate_size": 6, "num_hidden_layers": 1, "num_attention_heads": 2)" +
                                                           (more.empty() ? "" : ", " + more) + "}"))
      .architecture;
}

TEST(Config, Llama2At70BHasItsPublishedSize) {
  const Architecture a = architecture_with(R"("vocab_size": 32000, "hidden_size": 8192, "intermediate_size": 28672,
      "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8)");
  EXPECT_EQ(ParameterTable(a, 1).parameter_count(), 68'976'648'192);
  EXPECT_EQ(ParameterTable(a, 8).parameter_count(), 68'976'648'192);
}

TEST(Config, WhatWeDoNotComputeIsRefusedByName) {
  const auto refused = [](const std::string& more, std::initializer_list<std::string_view> words) {
    return refuses([&] { architecture_with(more); }, words);
  };
  EXPECT_TRUE(refused(R"("model_type": "jamba")", {"config.json: model_type", "jamba", "Mamba", "llama"}));
  EXPECT_TRUE(refused(R"("model_type": "gemma")", {"gemma", "gemma2"}));
  EXPECT_TRUE(refused(R"("model_type": "qwen3_vl_text")", {"qwen3_vl_text", "not supported"}));
  EXPECT_TRUE(refused(R"("model_type": "gemma3")", {"text_config", "needs it"}));
  EXPECT_TRUE(
      refused(R"("model_type": "mistral3", "text_config": {"model_type": "gpt2"})", {"text_config.model_type"}));
  EXPECT_TRUE(refused(R"("model_type": "gemma3", "text_config": {"final_logit_softcapping": 30})",
                      {"text_config.final_logit_softcapping"}));
  EXPECT_TRUE(
      refused(R"("model_type": "gemma3", "text_config": {}, "quantization_config": {})", {"quantization_config"}));
  EXPECT_TRUE(refused(R"("model_type": "gemma3_text", "attn_logit_softcapping": 50)", {"attn_logit_softcapping"}));
  EXPECT_TRUE(
      refused(R"("model_type": "gemma2", "use_bidirectional_attention": true)", {"use_bidirectional_attention"}));
  EXPECT_TRUE(refused(R"("model_type": "phi3", "partial_rotary_factor": 0.8)", {"partial_rotary_factor", "pairs"}));
  EXPECT_TRUE(refused(R"("model_type": "smollm3", "num_key_value_heads": 1, "no_rope_layers": [])",
                      {"no_rope_layers", "0 entries"}));
  EXPECT_TRUE(refused(R"("model_type": "modernbert", "id_channels": {"age": 3})", {"id_channels"}));
  EXPECT_TRUE(refused(R"("model_type": "deepseek_v3")", {"deepseek_v3", "latent attention"}));
  EXPECT_TRUE(refused(R"("model_type": "mpt", "attn_config": {"qk_ln": true})", {"attn_config.qk_ln"}));
  EXPECT_TRUE(refused(R"("model_type": "mpt", "embedding_fraction": 0.1)", {"embedding_fraction"}));
  EXPECT_TRUE(refused(R"("model_type": "bert", "position_embedding_type": "relative_key")", {"relative_key"}));
  EXPECT_TRUE(refused(R"("model_type": "bert", "is_decoder": true)", {"is_decoder"}));
  EXPECT_TRUE(refused(R"("model_type": "bert", "id_channels": {"word": 3})", {"id_channels.word"}));
  EXPECT_TRUE(refused(R"("model_type": "gpt2", "add_cross_attention": true)", {"add_cross_attention"}));
  EXPECT_TRUE(refused(R"("model_type": "gpt2", "pruned_heads": {"0": [1]})", {"pruned_heads"}));
  EXPECT_TRUE(refused(R"("rope_scaling": {"rope_type": "xpos"})", {"rope_scaling.rope_type", "xpos"}));
  EXPECT_TRUE(
      refused(R"("rope_scaling": {"type": "longrope", "long_factor": [1]})", {"long_factor", "1 factors for 2 pairs"}));
  EXPECT_TRUE(refused(R"("rope_scaling": {"factor": 8})", {"rope_scaling.rope_type", "missing"}));
  EXPECT_TRUE(refused(R"("rope_parameters": {"rope_type": "llama3", "factor": 8})", {"low_freq_factor", "missing"}));
  EXPECT_TRUE(refused(R"("hidden_act": "mish")", {"hidden_act", "mish"}));
  EXPECT_TRUE(refused(R"("attention_dropout": 1)", {"attention_dropout", "below 1"}));
  EXPECT_TRUE(refused(R"("partial_rotary_factor": 0.5)", {"partial_rotary_factor"}));
  EXPECT_TRUE(refused(R"("quantization_config": {"bits": 4})", {"quantization_config"}));
  EXPECT_TRUE(
      refused(R"("num_attention_heads": 4, "num_key_value_heads": 3)", {"num_key_value_heads", "3 does not divide"}));
  EXPECT_TRUE(refused(R"("head_dim": 3)", {"head_dim", "odd"}));
  EXPECT_TRUE(refused(R"("hidden_size": "8")", {"hidden_size", "whole number"}));
  EXPECT_TRUE(refused(R"("vocab_size": -1)", {"vocab_size", "-1"}));
  EXPECT_TRUE(refused(R"("num_hidden_layers": 1000000)", {"blocks"}));
}

// A reader that throws halfway must leave nothing freed twice; see CONTRIBUTING.md on nested aggregates.
TEST(Config, AValueOfTheWrongTypeIsRefusedOrIgnoredUnderAnyKeyOfAnyFamily) {
  std::vector<nlohmann::json> configs;
  std::set<std::string> keys = {"emb_pdrop", "attention_dropout", "initializer_range", "hidden_act", "mlp_dropout"};
  for (const fs::directory_entry& folder : fs::directory_iterator(golden("models"))) {
    if (!fs::exists(folder.path() / "config.json")) continue;
    configs.push_back(nlohmann::json::parse(read_file(folder.path() / "config.json")));
    for (const auto& entry : configs.back().items()) keys.insert(entry.key());
  }
  for (const nlohmann::json& config : configs) {
    int refusals = 0;
    for (const std::string& key : keys) {
      nlohmann::json spoiled = config;
      text_config(spoiled)[key] = nlohmann::json::parse("[[]]");
      try {
        read_model_config(Json::parse(spoiled.dump(), "config.json", "unused"));
      } catch (const InputError& error) {
        EXPECT_TRUE(mentions(error.what(), {key}));
        ++refusals;
      }
    }
    EXPECT_GE(refusals, 10) << config;
  }
}

TEST(Config, DefaultsGiveThePublishedSizes) {
  const auto count = [](const std::string& text) {
    return ParameterTable(read_model_config(Json::parse(text, "", "unused")).architecture, 1).parameter_count();
  };
  EXPECT_EQ(count(R"({"model_type": "gpt2"})"), 124'439'808);
  EXPECT_EQ(count(R"({"model_type": "bert"})"), 109'514'298);
  EXPECT_EQ(count(R"({"model_type": "roberta", "max_position_embeddings": 514, "type_vocab_size": 1})"), 124'697'433);
  EXPECT_EQ(count(R"({"model_type": "mpt", "d_model": 768, "n_heads": 12, "n_layers": 12})"), 125'311'488);
  EXPECT_EQ(count(R"({"model_type": "mpt", "d_model": 4096, "n_heads": 32, "n_layers": 32, "vocab_size": 50432,
      "transformers_version": "5.0.0"})"),
            6'649'286'656);
  EXPECT_EQ(count(R"({"model_type": "gemma2"})"), 2'614'341'888);
  EXPECT_EQ(count(R"({"model_type": "modernbert"})"), 149'655'232);
  EXPECT_EQ(
      count(
          R"({"model_type": "gemma3", "text_config": {"head_dim": 128, "hidden_size": 5376, "intermediate_size": 21504,
      "num_attention_heads": 32, "num_hidden_layers": 62, "num_key_value_heads": 16}})"),
      27'009'346'304);
}

TEST(Config, ANullWindowIsNoneAndAnAbsentOneIsTheDefault) {
  const std::string mistral = R"("model_type": "mistral", "num_key_value_heads": 2)";
  EXPECT_EQ(architecture_with(mistral).all<AttentionSpec>().front()->window, 4096);
  EXPECT_EQ(architecture_with(mistral + R"(, "sliding_window": null)").all<AttentionSpec>().front()->window, 0);
  EXPECT_EQ(architecture_with(mistral + R"(, "layer_types": ["full_attention"])").all<AttentionSpec>().front()->window,
            0);
}

TEST(Rope, AnglesStayExactAtFarPositions) {
  const Architecture a = architecture_with(R"("head_dim": 128, "rope_theta": 500000.0)");
  const std::vector<float> table = a.all<AttentionSpec>().front()->rope.table(32768);
  for (const int64_t position : {257, 4095, 32767}) {
    for (int64_t pair = 0; pair < 64; ++pair) {
      const double angle = static_cast<double>(position) / std::pow(500000.0, static_cast<double>(pair) / 64);
      ASSERT_NEAR(table[position * 128 + pair], std::cos(angle), 1e-6);
      ASSERT_NEAR(table[position * 128 + 64 + pair], std::sin(angle), 1e-6);
    }
  }
}

// Writes weights for `architecture`, after `change` has had its way with their list. Tensor i holds the byte i.
std::unique_ptr<WeightSource> open_changed(const Architecture& architecture,
                                           const std::function<void(std::vector<TensorSpec>&)>& change) {
  std::vector<TensorSpec> specs;
  const ParameterTable table(architecture, 1);
  for (const FileTensor& parts : file_tensors(table))
    specs.push_back({parts[0]->stored.name, DType::kF32, parts[0]->stored.shape});
  change(specs);
  const TempFolder folder;
  WeightFilesWriter writer(folder.path(), specs);
  for (size_t i = 0; i < specs.size(); ++i) writer.append(std::vector(specs[i].bytes(), static_cast<std::byte>(i)));
  writer.finish();
  return pretrained_weights(architecture, folder.path());
}

TEST(PretrainedWeights, MissingUnexpectedAndMisshapenTensorsAreAllListed) {
  const auto spoil = [](std::vector<TensorSpec>& specs) {
    specs[0].shape = {11, 8};
    specs.back().name = "score.weight";
  };
  EXPECT_TRUE(refuses([&] { open_changed(architecture_with(), spoil); },
                      {"model.safetensors", "1 missing: lm_head.weight",
                       "model.embed_tokens.weight is [11, 8] but should be [10, 8]", "1 unexpected: score.weight"}));
  EXPECT_TRUE(refuses([&] { open_changed(architecture_with(), [](auto& specs) { specs[1].dtype = DType::kI32; }); },
                      {"input_layernorm", "I32"}));
}

TEST(PretrainedWeights, OlderNamesAndOtherTasksHeadsAreAccepted) {
  const Architecture bert = architecture_with(R"("model_type": "bert")");
  const auto as_published = [](std::vector<TensorSpec>& specs) {
    for (TensorSpec& spec : specs) {
      if (spec.name.ends_with("LayerNorm.weight")) spec.name.replace(spec.name.size() - 6, 6, "gamma");
      if (spec.name.ends_with("LayerNorm.bias")) spec.name.replace(spec.name.size() - 4, 4, "beta");
    }
    for (const char* name : {"bert.pooler.dense.bias", "cls.seq_relationship.bias", "bert.embeddings.position_ids"})
      specs.push_back({name, DType::kF32, {2}});
  };
  EXPECT_EQ(open_changed(bert, as_published)->fingerprint(), open_changed(bert, [](auto&) {})->fingerprint());

  const auto bare = [](std::vector<TensorSpec>& specs) {
    std::erase_if(specs, [](const TensorSpec& spec) { return spec.name.starts_with("cls."); });
    for (TensorSpec& spec : specs) spec.name.erase(0, spec.name.find('.') + 1);
  };
  EXPECT_NO_THROW(open_changed(bert, bare));
  EXPECT_NO_THROW(open_changed(architecture_with(R"("model_type": "gpt2")"), bare));
  EXPECT_TRUE(
      refuses([&] { open_changed(bert, [](auto& specs) { specs.pop_back(); }); }, {"1 missing: cls.predictions.bias"}));
}

TEST(PretrainedWeights, OldRotaryBuffersAndEitherNameOfATiedTableAreAccepted) {
  const Architecture tied = architecture_with(R"("tie_word_embeddings": true)");
  EXPECT_NO_THROW(open_changed(tied, [](auto& specs) {
    specs.push_back({"model.layers.0.self_attn.rotary_emb.inv_freq", DType::kF32, {2}});
  }));
  EXPECT_NO_THROW(open_changed(tied, [](auto& specs) { specs[0].name = "lm_head.weight"; }));
  EXPECT_TRUE(refuses(
      [&] { open_changed(tied, [](auto& specs) {
              specs.push_back({"lm_head.weight", DType::kF32, {10, 8}});
            }); },
      {"lm_head.weight", "differ", "tie_word_embeddings"}));
}

}  // namespace
}  // namespace trireme::test
