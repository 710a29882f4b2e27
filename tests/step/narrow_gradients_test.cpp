// Gradients in bf16, through each of their ways into the sum.

#include <cmath>

#include "step/rig.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

constexpr DType kBF16 = DType::kBF16;

Tensors gradients_of(const StepSettings& settings, const std::vector<Sample>& batch) {
  Tensors gradients;
  run_as_ranks(settings.layout.ranks, [&](Collectives& world) {
    Rig rig(settings, nullptr, &world);
    rig->update(batch, 0, 0);  // so that the buffers hold something else
    rig->update(batch, 1, 0);
    if (Tensors collected = rig.gradients(); world.rank() == 0) gradients = std::move(collected);
  });
  return gradients;
}

TEST(NarrowGradients, AreThoseOfFp32InEveryLayout) {
  // The third microbatch has no target.
  const SampleSet samples = random_samples({64, 61, 40, 57}, /*prompt=*/0);
  const SampleSet silent = random_samples({60}, /*prompt=*/60);
  std::vector<Sample> batch = all_of(samples);
  batch[2] = silent[0];
  for (const bool tied : {false, true}) {
    for (const int64_t logit_bytes : {1 << 20, 1}) {
      for (const Layout& layout : {Layout{},
                                   {.offload = Offload::kAll},
                                   {.ranks = 2, .zero = 1},
                                   {.ranks = 2, .zero = 3},
                                   {.ranks = 2, .tensor = 2},
                                   {.ranks = 2, .pipeline = 2}}) {
        StepSettings settings = settings_for(tiny_architecture(tied), samples);
        settings.architecture.blocks.resize(2);
        settings.architecture.learned_positions = 64;
        settings.architecture.names.positions = "positions";
        settings.microbatch_tokens = 64;
        settings.head.logit_bytes = logit_bytes;
        settings.layout = layout;
        settings.dtypes.compute = kBF16;
        const Tensors expected = gradients_of(settings, batch);
        settings.dtypes.gradient = kBF16;
        EXPECT_TRUE(are_close(gradients_of(settings, batch), expected, 0x1p-6))
            << "tied " << tied << ", chunks " << (logit_bytes == 1) << ", ranks " << layout.ranks << ", zero "
            << layout.zero;
      }
    }
  }
}

// Past 256 equal terms, a bf16 sum that was rounded to nearest would stop growing, and end at a third of this one.
TEST(NarrowGradients, AddUpWithoutBiasOverManyMicrobatches) {
  const SampleSet one = random_samples({32});
  const std::vector batch(768, one[0]);
  StepSettings settings = settings_for(tiny_architecture(false), one);
  settings.architecture.blocks.resize(1);
  settings.head.logit_bytes = 1 << 20;
  settings.batch.samples = std::ssize(batch);
  settings.dtypes.compute = kBF16;
  const Tensors expected = gradients_of(settings, {one[0]});
  settings.dtypes.gradient = kBF16;
  Rig rig(settings);
  rig->update(batch, 0, 0);
  for (const auto& [name, values] : rig.gradients()) {
    double along = 0;
    double squares = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      along += values[i] * expected.at(name)[i];
      squares += expected.at(name)[i] * expected.at(name)[i];
    }
    // One element's random error is about 5%, and a vector has few elements to average over.
    EXPECT_NEAR(along / squares, 1, values.size() > 100 ? 0.02 : 0.1) << name;
  }
}

}  // namespace
}  // namespace trireme::test
