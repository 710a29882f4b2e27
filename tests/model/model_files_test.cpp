#include <cmath>

#include "model/config.h"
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
  EXPECT_TRUE(refused(R"("model_type": "mixtral")", {"config.json: model_type", "mixtral", "llama"}));
  EXPECT_TRUE(refused(R"("rope_scaling": {"rope_type": "longrope"})", {"rope_scaling.rope_type", "longrope"}));
  EXPECT_TRUE(refused(R"("rope_scaling": {"factor": 8})", {"rope_scaling.rope_type", "missing"}));
  EXPECT_TRUE(refused(R"("rope_parameters": {"rope_type": "llama3", "factor": 8})", {"low_freq_factor", "missing"}));
  EXPECT_TRUE(refused(R"("hidden_act": "gelu")", {"hidden_act", "gelu"}));
  EXPECT_TRUE(refused(R"("attention_dropout": 0.1)", {"attention_dropout", "0.1"}));
  EXPECT_TRUE(refused(R"("partial_rotary_factor": 0.5)", {"partial_rotary_factor"}));
  EXPECT_TRUE(refused(R"("quantization_config": {"bits": 4})", {"quantization_config"}));
  EXPECT_TRUE(
      refused(R"("num_attention_heads": 4, "num_key_value_heads": 3)", {"num_key_value_heads", "3 does not divide"}));
  EXPECT_TRUE(refused(R"("head_dim": 3)", {"head_dim", "odd"}));
  EXPECT_TRUE(refused(R"("hidden_size": "8")", {"hidden_size", "whole number"}));
  EXPECT_TRUE(refused(R"("vocab_size": -1)", {"vocab_size", "-1"}));
  EXPECT_TRUE(refused(R"("num_hidden_layers": 1000000)", {"blocks"}));
}

TEST(Rope, AnglesStayExactAtFarPositions) {
  const Architecture a = architecture_with(R"("head_dim": 128, "rope_theta": 500000.0)");
  const std::vector<float> table = a.rope.table(32768);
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
  for (const Unit& unit : table.units()) {
    for (const Parameter& parameter : unit.parameters)
      specs.push_back({parameter.name, DType::kF32, parameter.shape()});
  }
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
