// Against PyTorch with Transformers, whose results tools/make_model_goldens.py stored.

#include "data/reader.h"
#include "device/reference/reference_device.h"
#include "model/config.h"
#include "step/decoder.h"
#include "step/rig.h"
#include "store/safetensors.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

class Oracle : public ::testing::TestWithParam<const char*> {
 protected:
  Oracle() {
    const SafetensorsFile file(folder_ / "expected.safetensors");
    for (const StoredTensor& tensor : file.tensors()) {
      std::vector<float>& values = (tensor.name == "logits" ? logits_ : gradients_)[tensor.name];
      values.resize(tensor.elements);
      file.read(tensor, 0, tensor.elements, values.data());
    }
  }

  Tensors gradients_with(DType dtype, int64_t microbatch_tokens) {
    StepSettings settings = settings_for(architecture_, samples_);
    settings.dtypes.compute = dtype;
    settings.microbatch_tokens = microbatch_tokens;
    Rig rig(settings, weights_.get());
    rig->update(std::vector{samples_[0], samples_[1], samples_[2], samples_[3]}, 0, 0);
    return rig.gradients();
  }

  fs::path folder_ = golden("models") / GetParam();
  Architecture architecture_ = read_model_config(folder_ / "config.json").architecture;
  std::unique_ptr<WeightSource> weights_ = pretrained_weights(architecture_, folder_);
  SampleSet samples_ =
      read_samples(std::vector{golden("models/samples.jsonl")}, {}, {.vocabulary = 67, .max_length = 512});
  Tensors logits_;
  Tensors gradients_;
};

// Token by token through the cache, and then with the whole start of the text as one prompt.
TEST_P(Oracle, Logits) {
  const std::span<const int32_t> ids = samples_[0].ids;
  OpaqueDevice cpu;
  ReferenceDevice reference;
  for (Device* device : {static_cast<Device*>(&cpu), static_cast<Device*>(&reference)}) {
    for (const size_t prompt : {1, 70}) {
      Arena arena(*device, 4 << 20);
      Decoder decoder(architecture_, DType::kF32, std::ssize(ids), arena);
      decoder.load(*weights_);
      for (size_t done = 0, count = prompt; done < ids.size(); done += count, count = 1) {
        const std::span<const float> logits = decoder.advance(ids.subspan(done, count));
        const float* expected = &logits_["logits"][(done + count - 1) * logits.size()];
        for (size_t id = 0; id < logits.size(); ++id) ASSERT_NEAR(logits[id], expected[id], 1e-4) << "at " << done;
      }
    }
  }
}

// PyTorch pads the samples; here they are packed into one microbatch, and then spread over two.
TEST_P(Oracle, EveryGradient) {
  EXPECT_TRUE(are_close(gradients_with(DType::kF32, 256), gradients_, 2e-5));
  EXPECT_TRUE(are_close(gradients_with(DType::kF32, 150), gradients_, 2e-5));
}

TEST_P(Oracle, Bf16GradientsAreAboutAsExactAsPyTorchs) {
  const double theirs = Json::read(folder_ / "expected.json", "unused")["bf16_gradient_error"].number();
  EXPECT_TRUE(are_close(gradients_with(DType::kBF16, 256), gradients_, 1.5 * theirs));
}

INSTANTIATE_TEST_SUITE_P(Llama, Oracle, ::testing::Values("llama2", "llama3_1", "llama3_2", "biases_linear", "yarn"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace trireme::test
