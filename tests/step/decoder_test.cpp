// Many texts at once. oracle_test.cpp holds one text's logits to PyTorch.

#include <cmath>
#include <map>

#include "device/cpu/cpu_device.h"
#include "model/config.h"
#include "step/rig.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using Texts = std::vector<std::vector<int32_t>>;

class Decoding : public ::testing::TestWithParam<const char*> {
 protected:
  // Neighbours share their prompt, and the texts end at different times.
  Decoding() {
    const RandomStream random(9, "prompts");
    for (const int length : {7, 1, 70, 2, 33}) {
      std::vector<int32_t>& ids = prompts_.emplace_back(length);
      for (int t = 0; t < length; ++t) ids[t] = static_cast<int32_t>(random.fork(length).below(t, 60));
    }
    for (int i = 0; i < 10; ++i) requests_.push_back({prompts_[i / 2], 3 + i * 5 % 8, random.fork("noise").fork(i)});
  }

  // Of every `stride`th request from `first` on; the others stay empty.
  Texts generate(Decoder& decoder, size_t first = 0, size_t stride = 1) const {
    std::vector<Decoder::Request> own;
    for (size_t i = first; i < requests_.size(); i += stride) own.push_back(requests_[i]);
    Texts texts(requests_.size());
    decoder.generate(own, {.temperature = 0.9, .top_p = 0.9}, [&](size_t request, int32_t id) {
      texts[first + request * stride].push_back(id);
      return id;
    });
    return texts;
  }

  StepSettings settings(const DecodingLimits& limits) const {
    return {.architecture = architecture_, .microbatch_tokens = 16, .decoding = limits};
  }
  Texts one_by_one() const {
    Rig rig(settings({1, 1, 70, 10}), weights_.get());
    return generate(rig->decoder());
  }

  fs::path folder_ = golden("models") / GetParam();
  Architecture architecture_ = read_model_config(folder_ / "config.json").architecture;
  std::unique_ptr<WeightSource> weights_ = pretrained_weights(architecture_, folder_);
  Texts prompts_;
  std::vector<Decoder::Request> requests_;
};

TEST_P(Decoding, ATextDoesNotDependOnWhatItIsBatchedWith) {
  const Texts alone = one_by_one();
  for (size_t i = 0; i < alone.size(); ++i) ASSERT_EQ(alone[i].size(), requests_[i].max_tokens);
  EXPECT_NE(alone[0].back(), alone[1][alone[0].size() - 1]) << "samples of one prompt have noise of their own";
  for (const DecodingLimits& limits : {DecodingLimits{10, 5, 70, 10}, {3, 2, 70, 10}, {4, 1, 70, 10}}) {
    Rig rig(settings(limits), weights_.get());
    EXPECT_EQ(generate(rig->decoder()), alone) << limits.texts;
  }
}

TEST_P(Decoding, EveryLayoutGivesTheSameTexts) {
  const Texts alone = one_by_one();
  std::vector<Layout> layouts = {
      {.ranks = 2, .zero = 3}, {.ranks = 1, .offload = Offload::kAll}, {.ranks = 2, .pipeline = 2}};
  if (std::ranges::count(tensor_degrees(architecture_), 2) > 0) layouts.push_back({.ranks = 4, .tensor = 2, .zero = 1});
  if (architecture_.experts() > 0) layouts.push_back({.ranks = 2, .expert = 2});
  for (const Layout& layout : layouts) {
    StepSettings spread = settings({3, 2, 70, 10});
    spread.layout = layout;
    run_as_ranks(layout.ranks, [&](Collectives& world) {
      Rig rig(spread, weights_.get(), &world);
      const int own = rig->placement().mesh().data_rank();
      const Texts texts = generate(rig->decoder(), own, layout.data());
      for (size_t i = own; i < texts.size(); i += layout.data()) EXPECT_EQ(texts[i], alone[i]) << layout.ranks;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Decoding,
                         ::testing::Values("llama3_2", "gpt2", "mpt_alibi", "gemma2", "phi3", "qwen3_5_moe", "gpt_oss",
                                           "gemma4_e"),
                         [](const auto& each) { return each.param; });

TEST(DrawTokens, DrawsInProportionFromTheNucleus) {
  constexpr int64_t kDraws = 10'000;
  const std::unique_ptr<Device> device = make_cpu_device();
  Arena arena(*device, 1 << 20);
  const Tensor ids = arena.take(Use::kWorkspace, DType::kI32, 1, kDraws);
  const Tensor keys = arena.take(Use::kWorkspace, DType::kI32, 1, kDraws);
  const Tensor logits = arena.take(Use::kWorkspace, DType::kF32, kDraws, 3);
  for (int64_t i = 0; i < kDraws; ++i) {
    keys.row<int32_t>(0)[i] = static_cast<int32_t>(RandomStream(1, "keys").bits(i));
    std::ranges::copy(std::array{std::log(0.1F), std::log(0.6F), std::log(0.3F)}, logits.row<float>(i));
  }
  const auto share = [&](int32_t id, float temperature, float top_p) {
    device->run(op::DrawTokens{ids, logits, keys, temperature, top_p});
    return static_cast<double>(std::count(ids.row<int32_t>(0), ids.row<int32_t>(0) + kDraws, id)) / kDraws;
  };
  EXPECT_EQ(share(1, 0, 1), 1);
  EXPECT_NEAR(share(0, 1, 1), 0.1, 0.015);
  EXPECT_NEAR(share(1, 0.5, 1), 0.36 / 0.46, 0.015);
  EXPECT_EQ(share(0, 1, 0.8), 0);
  EXPECT_NEAR(share(2, 1, 0.8), 1.0 / 3, 0.015);
}

}  // namespace
}  // namespace trireme::test
