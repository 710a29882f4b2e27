// Against PyTorch with Transformers and PEFT, whose results tools/make_model_goldens.py stored.

#include <cmath>
#include <sstream>

#include "device/reference/reference_device.h"
#include "model/config.h"
#include "model/peft.h"
#include "step/rig.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

SampleSet read_rows(const fs::path& path, const Architecture& architecture) {
  SampleSet samples;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    const Json row = Json::parse(line, path.string(), "unused");
    const auto column = [&](const std::string& name) {
      std::vector<int32_t> values(row["input_ids"].items().size());
      for (size_t i = 0; const Json& value : row[name] ? row[name].items() : std::vector<Json>{})
        values[i++] = static_cast<int32_t>(value.integer());
      return values;
    };
    std::vector<int32_t> channels;
    for (const IdChannel& channel : architecture.channels)
      std::ranges::copy(column(channel.name), std::back_inserter(channels));
    samples.add({column("input_ids"), column(row["labels"] ? "labels" : "input_ids"), channels,
                 architecture.head.fills_masks ? Prediction::kInPlace : Prediction::kNext});
  }
  return samples;
}

class Oracle : public ::testing::TestWithParam<const char*> {
 protected:
  Oracle() {
    const SafetensorsFile file(folder_ / "expected.safetensors");
    for (const StoredTensor& tensor : file.tensors()) {
      std::vector<float>& values = tensor.name == "logits" ? logits_ : gradients_[tensor.name];
      values.resize(tensor.elements);
      file.read(tensor, 0, tensor.elements, values.data());
    }
    drop_key_biases(gradients_, architecture_);
    architecture_.quantization.stays_packed = false;
    if (const Json lora = expected_["lora"]) {
      architecture_.lora = {.rank = lora["rank"].integer(), .alpha = lora["alpha"].number()};
      for (const Json& target : lora["targets"].items()) architecture_.lora.targets.push_back(target.string());
      for (const Json& id : lora["tokens"] ? lora["tokens"].items() : std::vector<Json>())
        architecture_.lora.tokens.push_back(static_cast<int32_t>(id.integer()));
    }
  }

  std::unique_ptr<WeightSource> weights_for(const Architecture& architecture) const {
    std::unique_ptr<WeightSource> base = pretrained_weights(architecture, base_);
    return expected_["lora"] ? adapted_weights(architecture, std::move(base), folder_) : std::move(base);
  }

  // Under the names and in the shapes that files have.
  Tensors gradients_with(DType dtype, int64_t microbatch_tokens, int tensor = 1) {
    StepSettings settings = settings_for(architecture_, samples_);
    settings.dtypes.compute = dtype;
    settings.microbatch_tokens = microbatch_tokens;
    settings.layout = {.ranks = tensor, .tensor = tensor};
    const auto weights = weights_for(architecture_);
    Tensors own;
    run_as_ranks(tensor, [&](Collectives& world) {
      Rig rig(settings, weights.get(), &world);
      rig->update(std::vector{samples_[0], samples_[1], samples_[2], samples_[3]}, 0, 0);
      if (Tensors collected = rig.gradients(); world.rank() == 0) own = std::move(collected);
    });

    const auto read = [&](const Parameter& parameter, int64_t first, std::span<float> values) {
      std::copy_n(&own.at(parameter.name)[first], values.size(), values.begin());
    };
    const ParameterTable table(architecture_, 1);
    Tensors stored;
    std::vector<NamedTensor> tensors;
    for (const FileTensor& parts : file_tensors(table)) tensors.push_back({parts[0]->stored.name, parts});
    for (const NamedTensor& named : architecture_.lora ? adapter_tensors(architecture_, table) : tensors) {
      if (named.parts[0]->is_buffer) continue;
      std::vector<float>& all = stored[named.name];
      named.stream(read, [&](std::span<const float> values) { all.insert(all.end(), values.begin(), values.end()); });
    }
    drop_key_biases(stored, architecture_);
    return stored;
  }

  // Token by token through the cache, after a prompt; and then with a prompt of which the cache has the start.
  void check_decoder(const Architecture& architecture, Device& device, size_t prompt) {
    const std::span<const int32_t> ids = samples_[0].ids;
    const size_t columns = logits_.size() / ids.size();
    DecodingRig rig(architecture, *weights_for(architecture), device, {1, 1, std::ssize(ids), std::ssize(ids)});
    const auto follow = [&](size_t given, size_t end) {
      const Decoder::Request request{ids.first(given), static_cast<int64_t>(end - given + 1), {0, ""}};
      const auto on_token = [&](size_t /*request*/, int32_t /*id*/) -> std::optional<int32_t> {
        const std::vector<float> logits = rig.logits();
        for (size_t id = 0; id < columns; ++id)
          EXPECT_NEAR(logits[id], logits_[(given - 1) * columns + id], 1e-4) << "after " << given;
        return given < end && !HasFailure() ? std::optional(ids[given++]) : std::nullopt;
      };
      rig->generate(std::span(&request, 1), {}, on_token, /*reuses_prompts=*/true);
      EXPECT_EQ(given, end);
    };
    follow(prompt, ids.size());
    follow(42, 43);
  }

  // As the head computes them when every position is a target.
  void check_masked_lm(const Architecture& architecture) {
    const Sample first = samples_[0];
    SampleSet everywhere;
    everywhere.add({first.ids, first.ids, first.channels, Prediction::kInPlace});
    Rig rig(settings_for(architecture, everywhere), weights_for(architecture).get());
    const size_t columns = logits_.size() / first.ids.size();
    std::vector<float> logits;
    rig.device().tamper = [&](const Op& op) {
      const auto* summary = std::get_if<op::SummariseLogits>(&op);
      for (int64_t row = 0; summary != nullptr && summary->first_id == 0 && row < summary->logits.rows; ++row)
        std::copy_n(summary->logits.row<float>(row), columns, std::back_inserter(logits));
    };
    rig->evaluate(all_of(everywhere));
    ASSERT_GE(logits.size(), logits_.size());
    for (size_t i = 0; i < logits_.size(); ++i) ASSERT_NEAR(logits[i], logits_[i], 1e-4) << "at " << i / columns;
  }

  fs::path folder_ = golden("models") / GetParam();
  Json expected_ = Json::read(folder_ / "expected.json", "unused");
  fs::path base_ = golden("models") / expected_["base"].string_or(GetParam());
  Architecture architecture_ = read_model_config(base_ / "config.json").architecture;
  SampleSet samples_ = read_rows(golden("models") / (!architecture_.head.fills_masks     ? "samples.jsonl"
                                                     : architecture_.channels.size() > 1 ? "channels.jsonl"
                                                                                         : "masked.jsonl"),
                                 architecture_);
  std::vector<float> logits_;
  Tensors gradients_;
};

TEST_P(Oracle, Logits) {
  Architecture merged = architecture_;
  merged.lora = {};
  OpaqueDevice cpu;
  ReferenceDevice reference;
  for (const Architecture& architecture :
       architecture_.lora ? std::vector{architecture_, merged} : std::vector{merged}) {
    if (architecture.head.fills_masks) check_masked_lm(architecture);
    for (Device* device : {static_cast<Device*>(&cpu), static_cast<Device*>(&reference)}) {
      for (const size_t prompt : {1, 70}) {
        if (!architecture.head.fills_masks) check_decoder(architecture, *device, prompt);
      }
    }
  }
}

// PyTorch pads the samples; here they are packed into one microbatch, and then spread over two.
TEST_P(Oracle, EveryGradient) {
  EXPECT_TRUE(are_close(gradients_with(DType::kF32, 256), gradients_, 2e-5));
  EXPECT_TRUE(are_close(gradients_with(DType::kF32, 150), gradients_, 2e-5));
}

// With ALiBi, each rank must take the slopes of its own heads. The larger degrees replicate KV heads.
TEST_P(Oracle, EveryGradientUnderTensorParallelism) {
  for (const int degree : tensor_degrees(architecture_)) {
    if (degree == 1) continue;
    EXPECT_TRUE(are_close(gradients_with(DType::kF32, 256, degree), gradients_, 2e-5)) << degree;
  }
}

TEST_P(Oracle, Bf16GradientsAreAboutAsExactAsPyTorchs) {
  // Where rounding tips one token's choice, the error is that token's whole term. So here each takes every expert.
  for (MoeSpec* moe : architecture_.all<MoeSpec>()) moe->router.chosen = moe->experts.count;
  if (architecture_.experts() > 0) gradients_ = gradients_with(DType::kF32, 256);
  const Tensors actual = gradients_with(DType::kBF16, 256);
  ASSERT_EQ(actual.size(), gradients_.size());
  for (const auto& [name, wanted] : gradients_) {
    // An adapter has a figure for each tensor, and a model the worst of its tensors'.
    const Json theirs = architecture_.lora ? expected_["bf16_gradient_errors"][name] : expected_["bf16_gradient_error"];
    EXPECT_TRUE(are_close({{name, actual.at(name)}}, {{name, wanted}}, 1.5 * theirs.number()));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Families, Oracle,
    ::testing::Values("llama2", "llama3_1", "llama3_2", "biases_linear", "yarn", "mistral", "qwen2", "qwen2_window",
                      "qwen3", "gpt2", "gpt2_relu", "mpt_alibi", "mpt_learned", "bert", "bert_channels", "roberta",
                      "lora_llama", "lora_qwen3", "lora_gpt2", "lora_bert", "lora_rows", "lora_rows_tied", "gemma2",
                      "gemma3", "smollm3", "phi3", "ministral3", "modernbert", "wrapped_gemma3", "wrapped_mistral3",
                      "wrapped_qwen3_vl", "lora_gemma2", "lora_gemma3", "lora_smollm3", "lora_phi3", "lora_ministral3",
                      "lora_modernbert", "lora_wrapped_gemma3", "lora_wrapped_mistral3", "lora_wrapped_qwen3_vl",
                      "qwen3_5", "qwen3_5_moe", "qwen3_moe", "mixtral", "gpt_oss", "gpt_oss_mxfp4", "gemma4",
                      "gemma4_e", "gemma4_moe", "wrapped_qwen3_5_moe", "wrapped_gemma4", "lora_qwen3_5",
                      "lora_qwen3_5_moe", "lora_qwen3_moe", "lora_mixtral", "lora_gpt_oss", "lora_gemma4_e",
                      "lora_gemma4_moe", "lora_wrapped_qwen3_5_moe", "lora_wrapped_gemma4"),
    [](const auto& each) { return each.param; });

}  // namespace
}  // namespace trireme::test
