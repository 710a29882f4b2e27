#include "step/rig.h"

#include <cmath>

#include "comm/single.h"
#include "device/cpu/cpu_device.h"
#include "model/families/fields.h"
#include "plan/footprint.h"

namespace trireme::test {
namespace {

constexpr int64_t kVocabulary = 131;

class LivelyWeights final : public WeightSource {
 public:
  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    const RandomStream random(3, parameter.name);
    for (size_t i = 0; i < values.size(); ++i) values[i] = parameter.initial_value + 0.2F * random.normal(first + i);
  }
  DType dtype() const override { return DType::kF32; }
  uint64_t fingerprint() const override { return 0; }
};

int64_t traced_bytes(const StepSettings& settings, int rank, Place place) {
  const TracedRank traced(settings, rank);
  return (place == Place::kDevice ? traced.device_arena : traced.host_arena).used().total();
}

// Other orders of the streams for each rank and layout, and for each --gtest_random_seed.
uint64_t seed_of(const StepSettings& settings, const Collectives* world) {
  return RandomStream(GTEST_FLAG_GET(random_seed), "rig")
      .fork(settings.layout.ranks)
      .fork(settings.microbatch_tokens)
      .bits(world != nullptr ? world->rank() : 0);
}

Collector::Sink into(Tensors& tensors) {
  return [&tensors](const Parameter& parameter, std::span<const float> values) {
    std::vector<float>& all = tensors[parameter.name];
    all.insert(all.end(), values.begin(), values.end());
  };
}

}  // namespace

Architecture tiny_architecture(bool tied) {
  const NormSpec norm{"norm", 1e-5F};
  Architecture a{.names = {.block = "block.", .embedding = "embedding", .head = "head"},
                 .vocabulary = kVocabulary,
                 .width = 20,
                 .max_positions = 512,
                 .padding_id = 100,
                 .final_norm = norm,
                 .head = {.tied = tied},
                 .initialiser = {.deviation = 0.02F}};
  const AttentionSpec attention{.modules = {"q", "k", "v", "o"},
                                .heads = 16,
                                .kv_heads = 8,
                                .head_size = 4,
                                .qkv_bias = true,
                                .out_bias = true,
                                .rope = {.frequencies = {1, 0.1}}};
  const MlpSpec mlp{.modules = {"gate", "up", "down"}, .width = 24, .bias = true};
  for (int block = 0; block < 7; ++block) {
    const std::string in = a.names.in_block(block);
    a.blocks.push_back(
        {{{norm.named(in + "norm1"), in_block(in, attention)}, {norm.named(in + "norm2"), in_block(in, mlp)}}});
  }
  return a;
}

SampleSet random_samples(const std::vector<int>& lengths, int prompt) {
  SampleSet samples;
  const RandomStream random(5, "samples");
  for (const int length : lengths) {
    std::vector<int32_t> ids(length);
    for (int t = 0; t < length; ++t) ids[t] = static_cast<int32_t>(random.below(samples.tokens() + t, kVocabulary));
    std::vector<int32_t> labels = ids;
    std::fill_n(labels.begin(), std::min(prompt, length), kNoTarget);
    samples.add(ids, labels, length);
  }
  return samples;
}

std::vector<Sample> all_of(const SampleSet& samples) {
  std::vector<Sample> all(samples.size());
  for (int64_t i = 0; i < samples.size(); ++i) all[i] = samples[i];
  return all;
}

StepSettings settings_for(const Architecture& architecture, const SampleSet& samples) {
  // A head in several chunks and slices.
  return {.architecture = architecture,
          .microbatch_tokens = samples.tokens(),
          .head = {.logit_bytes = 40'000, .ids = 64},
          .batch = {samples.size(), samples.longest()}};
}

Rig::Rig(const StepSettings& settings, const WeightSource* weights, Collectives* world)
    : alone_(std::make_unique<SingleRank>()),
      device_(seed_of(settings, world)),
      host_(make_cpu_device()),
      world_(make_opaque_collectives(world != nullptr ? *world : *alone_, device_)),
      device_arena_(device_, traced_bytes(settings, world_->rank(), Place::kDevice)),
      host_arena_(*host_, traced_bytes(settings, world_->rank(), Place::kHost), Place::kHost),
      step_(settings, {device_arena_, host_arena_}, *world_) {
  host_arena_.pin_for(device_);
  const auto lively = nf4_weights(settings.architecture, std::make_shared<LivelyWeights>());
  step_.load(weights != nullptr ? *weights : *lively);
}

Rig::~Rig() {
  device_.tamper = [](const Op&) {};  // it may refer to what is gone
  step_.synchronize();
}

Tensors Rig::weights() {
  Tensors tensors;
  step_.collect_weights(into(tensors));
  return tensors;
}

Tensors Rig::gradients() {
  Tensors tensors;
  step_.collect_gradients(into(tensors));
  return tensors;
}

DecodingRig::DecodingRig(const Architecture& architecture, const WeightSource& weights, Device& device,
                         const DecodingLimits& limits)
    : arena_(device, 16 << 20),
      step_({.architecture = architecture, .microbatch_tokens = 16, .trains = false, .decoding = limits},
            {arena_, arena_}, alone_) {
  step_.load(weights);
}

std::vector<float> DecodingRig::logits() {
  const Tensor row = step_.decoder().logits().first_rows(1);
  std::vector<float> values(row.cols);
  arena_.device().download(values.data(), row);
  return values;
}

void drop_key_biases(Tensors& gradients, const Architecture& architecture) {
  const std::vector<const AttentionSpec*> layers = architecture.all<AttentionSpec>();
  if (layers.empty() || layers.front()->rope) return;
  std::erase_if(gradients, [](const auto& entry) {
    const bool is_key_bias = entry.first.ends_with("key.bias") || entry.first.ends_with(".bias#k");
    for (const float value : entry.second) EXPECT_TRUE(!is_key_bias || std::abs(value) < 1e-3) << entry.first;
    return is_key_bias;
  });
}

::testing::AssertionResult are_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  if (actual.size() != expected.size() || actual.empty())
    return ::testing::AssertionFailure() << actual.size() << " tensors, not " << expected.size();
  for (const auto& [name, wanted] : expected) {
    const std::vector<float>& got = actual.at(name);
    if (got.size() != wanted.size()) return ::testing::AssertionFailure() << name << " has another size";
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      error += std::pow(got[i] - wanted[i], 2);
      size += std::pow(wanted[i], 2);
    }
    if (!(std::sqrt(error) <= tolerance * std::sqrt(size)))
      return ::testing::AssertionFailure() << name << " is off by " << std::sqrt(error / size);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace trireme::test
