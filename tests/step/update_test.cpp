#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>

#include "comm/single.h"
#include "device/reference/reference_device.h"
#include "model/config.h"
#include "plan/footprint.h"
#include "plan/model_flops.h"
#include "step/rig.h"
#include "support/fixtures.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

// Counts for AnUpdateAllocatesNothing.
void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace trireme::test {
namespace {

using Outcome = UpdateResult::Outcome;

TEST(Update, PackedSamplesGiveWhatTheyGiveOneByOneWeightedByTargets) {
  const SampleSet samples = random_samples({11, 101});
  Rig rig(settings_for(tiny_architecture(true), samples));
  Tensors summed;
  double loss = 0;
  for (const Sample& sample : all_of(samples)) {
    loss += rig->update(std::vector{sample}, 0, 0).score.loss_sum;
    for (const auto& [name, values] : rig.gradients()) {
      summed[name].resize(values.size());
      for (size_t i = 0; i < values.size(); ++i)
        summed[name][i] += values[i] * static_cast<float>(sample.targets) / 110;
    }
  }
  EXPECT_NEAR(rig->update(all_of(samples), 0, 0).score.loss(), loss / 110, 1e-6);
  EXPECT_TRUE(are_close(rig.gradients(), summed, 2e-5));
}

TEST(Update, WithLossGroupsTheLossIsAMeanOfMeansWeightedBySamples) {
  const SampleSet samples = random_samples({11, 101, 30, 7, 64});
  const std::vector<Sample> all = all_of(samples);
  StepSettings settings = settings_for(tiny_architecture(true), samples);
  Rig plain(settings);
  Tensors summed;
  double loss = 0;
  for (const auto& [first, count] : {std::pair{0, 2}, {2, 2}, {4, 1}}) {
    const float share = static_cast<float>(count) / 5;
    loss += share * plain->update(std::span(all).subspan(first, count), 0, 0).score.loss();
    for (const auto& [name, values] : plain.gradients()) {
      summed[name].resize(values.size());
      for (size_t i = 0; i < values.size(); ++i) summed[name][i] += values[i] * share;
    }
  }
  settings.loss_group = 2;
  settings.microbatch_tokens = 110;  // so that microbatches cut across the groups
  Rig grouped(settings);
  EXPECT_NEAR(grouped->update(all, 0, 0).score.loss(), loss, 1e-6);
  EXPECT_TRUE(are_close(grouped.gradients(), summed, 2e-5));
  EXPECT_NEAR(grouped->evaluate(all).loss(), plain->evaluate(all).loss(), 1e-6);
}

TEST(Update, OneSampleCannotSeeAnother) {
  const SampleSet silent = random_samples({40, 40}, 40);
  const SampleSet scored = random_samples({30});
  Rig rig(settings_for(tiny_architecture(false), silent));
  EXPECT_EQ(rig->evaluate(std::vector{silent[0], scored[0]}).loss_sum,
            rig->evaluate(std::vector{silent[1], scored[0]}).loss_sum);
}

TEST(Update, WithoutTargetsAMicrobatchAddsNothingAndAnUpdateChangesNothing) {
  const SampleSet samples = random_samples({40, 50}, 40);
  StepSettings settings = settings_for(tiny_architecture(false), samples);
  settings.microbatch_tokens = 50;
  settings.optimizer.weight_decay = 0.1;
  Rig plain(settings);
  Rig disturbed(settings);
  plain->update(std::vector{samples[1]}, 0, 1e-2);
  EXPECT_EQ(disturbed->update(std::vector{samples[0]}, 0, 1e-2).outcome, Outcome::kNoTargets);
  EXPECT_EQ(disturbed->update(all_of(samples), 1, 1e-2).outcome, Outcome::kApplied);
  EXPECT_EQ(disturbed.weights(), plain.weights());
}

TEST(Update, RandomWeightsFollowTheirRole) {
  const Architecture architecture = tiny_architecture(false);
  const Tensors weights =
      Rig(settings_for(architecture, random_samples({2})), random_weights(architecture, 1, DType::kF32).get())
          .weights();
  EXPECT_EQ(weights.at("block.0.norm1.weight"), std::vector<float>(20, 1));
  EXPECT_EQ(weights.at("block.0.o.bias"), std::vector<float>(20, 0));
  EXPECT_NE(weights.at("embedding.weight"), weights.at("head.weight"));
  double squares = 0;
  for (const float value : weights.at("head.weight")) squares += value * value;
  EXPECT_NEAR(std::sqrt(squares / (131 * 20)), 0.02, 1e-3);
}

TEST(Update, AnUpdateAllocatesNothing) {
  const SampleSet samples = random_samples({9, 30, 17, 4, 21});
  const std::vector<Sample> batch = all_of(samples);
  for (const Offload offload : {Offload::kNone, Offload::kAll}) {
    StepSettings settings = settings_for(tiny_architecture(true), samples);
    settings.architecture.blocks.resize(2);
    settings.microbatch_tokens = 32;
    settings.layout.offload = offload;
    ReferenceDevice device;
    Arena arena(device, 4 << 20);
    Arena host_arena(device, 4 << 20, Place::kHost);
    SingleRank world;
    Step step(settings, {arena, host_arena}, world);
    step.load(*random_weights(settings.architecture, 1, DType::kF32));

    const int64_t before = allocations;
    const Outcome first = step.update(std::span(batch).first(1), 0, 1e-3).outcome;
    const Outcome second = step.update(batch, 1, 1e-3).outcome;
    step.evaluate(batch);
    const int64_t made = allocations - before;
    EXPECT_EQ(made, 0);
    EXPECT_GT(before, 0);
    EXPECT_TRUE(first == Outcome::kApplied && second == Outcome::kApplied);
  }
}

// On the trace device, since the reference allocates in these ops.
TEST(Update, ExpertsAndRecurrentLayersAllocateNothing) {
  const SampleSet samples = random_samples({9, 30, 17});
  const std::vector<Sample> batch = all_of(samples);
  TracedRank traced(settings_for(read_model_config(golden("models/qwen3_5_moe/config.json")).architecture, samples), 0);
  const int64_t before = allocations;
  traced.step.update(batch, 0, 1e-3);
  const int64_t made = allocations - before;
  EXPECT_EQ(made, 0);
}

TEST(Update, ModelFlopsAreThoseOfItsMatmulsAndOfAttention) {
  // 64 tokens and 32 targets, which need no filler.
  const SampleSet samples = random_samples({24, 40}, 16);
  for (const bool tied : {false, true}) {
    const StepSettings settings = settings_for(tiny_architecture(tied), samples);
    TracedRank traced(settings, 0);
    traced.step.update(all_of(samples), 0, 1e-3);
    const double attention = 12.0 * 7 * 16 * 4 * (24.0 * 25 / 2 + 40.0 * 41 / 2);
    const double of_padding = 6.0 * 32 * 20 * (192 - 131);
    EXPECT_EQ(ModelFlops(settings.architecture).of(all_of(samples)), traced.device.flops() - of_padding + attention);
  }
}

}  // namespace
}  // namespace trireme::test
