// Sharding and offload on a device whose streams run in hostile orders: that they wait for all that they must, and
// for nothing else.

#include <algorithm>

#include "model/config.h"
#include "step/rig.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using enum Stream;
constexpr std::array kAllStreams = {kCompute, kToDevice, kToHost};

// A microbatch each.
const SampleSet& samples() {
  static const SampleSet set = random_samples({20, 32, 27, 31, 24, 29});
  return set;
}

std::vector<Sample> batch_of(int count) {
  std::vector<Sample> batch = all_of(samples());
  batch.resize(count);
  return batch;
}

StepSettings settings_of(const Layout& layout, DType gradient = DType::kF32) {
  StepSettings settings = settings_for(tiny_architecture(/*tied=*/true), samples());
  settings.architecture.blocks.resize(4);
  // This width makes the table, which is used twice in a row, a single chunk.
  for (MlpSpec* mlp : settings.architecture.all<MlpSpec>()) mlp->width = 128;
  settings.microbatch_tokens = 32;
  settings.layout = layout;
  settings.dtypes.gradient = gradient;
  return settings;
}

// Runs `body` on each rank's Rig.
void on_ranks(const StepSettings& settings, const std::function<void(Rig& rig, int rank)>& body) {
  run_as_ranks(settings.layout.ranks, [&](Collectives& world) {
    Rig rig(settings, nullptr, &world);
    body(rig, world.rank());
  });
}

Tensors weights_after_training(const StepSettings& settings, const std::function<void(OpaqueDevice&)>& prepare) {
  Tensors weights;
  on_ranks(settings, [&](Rig& rig, int rank) {
    prepare(rig.device());
    for (int update = 0; update < 2; ++update) rig->update(batch_of(2 * settings.layout.data()), update, 1e-2);
    Tensors collected = rig.weights();
    if (rank == 0) weights = std::move(collected);
  });
  return weights;
}

TEST(Streams, EveryOrderAndEveryOffloadGivesTheSameBits) {
  for (const DType gradient : {DType::kF32, DType::kBF16}) {
    for (const int ranks : {1, 2}) {
      std::optional<Tensors> expected;
      for (const Offload offload : {Offload::kNone, Offload::kOptimizer, Offload::kAll}) {
        const int zero = offload == Offload::kOptimizer ? 2 : 3;
        const StepSettings settings = settings_of({.ranks = ranks, .zero = zero, .offload = offload}, gradient);
        for (const Stream first : kAllStreams) {
          const Tensors weights = weights_after_training(settings, [&](OpaqueDevice& d) { d.favourite = first; });
          if (!expected) expected = weights;
          // Without offload, one rank adds up fp32 gradients inside the matmuls.
          const bool same_sums = ranks > 1 || gradient == DType::kBF16 || offload == Offload::kNone;
          EXPECT_TRUE(are_close(weights, *expected, same_sums ? 0 : 1e-3))
              << ranks << " ranks, offload " << static_cast<int>(offload) << ", stream " << static_cast<int>(first);
        }
      }
    }
  }
}

// Each kind of wait that offload makes, left out in turn. This tests the test device, and that none is needless.
TEST(Streams, AWaitThatIsLeftOutGivesOtherWeights) {
  struct Wait {
    Offload offload;
    std::optional<Stream> waiter;
    Stream awaited;
  };
  for (const Wait& wait : {Wait{Offload::kAll, kCompute, kToDevice},
                           {Offload::kAll, kCompute, kToHost},
                           {Offload::kAll, kToDevice, kCompute},
                           {Offload::kAll, kToDevice, kToHost},
                           {Offload::kAll, kToHost, kCompute},
                           {Offload::kAll, kToHost, kToDevice},
                           {Offload::kOptimizer, std::nullopt, kToDevice}}) {
    const StepSettings settings = settings_of({.offload = wait.offload});
    const auto train = [&](bool forgetful) {
      return weights_after_training(settings, [&](OpaqueDevice& device) {
        device.favourite = wait.waiter;
        device.forgets = [=](std::optional<Stream> waiter, Stream awaited) {
          return forgetful && waiter == wait.waiter && awaited == wait.awaited;
        };
      });
    };
    EXPECT_FALSE(are_close(train(true), train(false), 1e-4))
        << static_cast<int>(wait.waiter.value_or(Stream{kStreams})) << " for " << static_cast<int>(wait.awaited);
  }
}

TEST(Streams, ATransferIsSeenOnlyByAStreamThatWaitedForIt) {
  for (const Stream waiter : {kCompute, kToHost}) {
    run_as_ranks(2, [&](Collectives& inner) {
      OpaqueDevice device;
      device.favourite = kCompute;
      Arena arena(device, 256);
      const std::unique_ptr<Collectives> world = make_opaque_collectives(inner, device);
      const Tensor number = arena.take(Use::kWorkspace, DType::kF32, 1, 1);
      float value = 1;
      device.upload(number, &value);
      const Request sum = world->all_reduce(number);
      {
        const OnStream scope(device, waiter);
        world->wait(sum);
      }
      device.download(&value, number);
      EXPECT_EQ(value == 2, waiter == kCompute);
      device.synchronize();
    });
  }
}

TEST(Streams, TheHostWaitsForNoMicrobatch) {
  for (const Layout& layout : {Layout{},
                               {.offload = Offload::kOptimizer},
                               {.ranks = 2, .zero = 3, .offload = Offload::kAll},
                               {.ranks = 2, .offload = Offload::kAll},
                               {.ranks = 4, .tensor = 2, .pipeline = 2}}) {
    on_ranks(settings_of(layout), [&](Rig& rig, int /*rank*/) {
      const auto waits_in = [&](const std::function<void()>& action) {
        const int64_t before = rig.device().host_waits();
        action();
        return rig.device().host_waits() - before;
      };
      const int64_t for_one = waits_in([&] { rig->update(batch_of(1), 0, 1e-3); });
      EXPECT_EQ(waits_in([&] { rig->update(batch_of(6), 1, 1e-3); }), for_one);
      EXPECT_EQ(waits_in([&] { rig->evaluate(batch_of(6)); }), 1);
      EXPECT_TRUE(for_one == 2 || layout.offload != Offload::kNone) << "the norm, and then the totals of all ranks";
    });
  }
}

TEST(Streams, ExpertsAndRecurrentLayersAddNoWaitOfTheHost) {
  StepSettings settings = settings_of({.ranks = 2, .expert = 2});
  settings.architecture = read_model_config(golden("models/qwen3_5_moe/config.json")).architecture;
  settings.architecture.vocabulary = tiny_architecture(/*tied=*/true).vocabulary;
  on_ranks(settings, [&](Rig& rig, int /*rank*/) {
    const int64_t before = rig.device().host_waits();
    rig->update(batch_of(6), 0, 1e-3);
    EXPECT_EQ(rig.device().host_waits() - before, 2);
  });
}

// How far `other` has got at each op of type T in an update, if `first` runs as far ahead as it may.
template <class T>
std::vector<int64_t> progress_at(const StepSettings& settings, Stream other, Stream first) {
  std::vector<int64_t> progress;
  on_ranks(settings, [&](Rig& rig, int rank) {
    OpaqueDevice& device = rig.device();
    device.synchronize();
    device.favourite = first;
    device.tamper = [&, rank](const Op& op) {
      if (rank == 0 && std::holds_alternative<T>(op)) progress.push_back(device.ops_done(other));
    };
    rig->update(batch_of(settings.layout.ranks), 0, 1e-3);
  });
  return progress;
}

// The number of ops of type T beside which `other` has work that may run either before or after.
template <class T>
int overlaps(const StepSettings& settings, Stream other) {
  const std::vector<int64_t> least = progress_at<T>(settings, other, kCompute);
  const std::vector<int64_t> most = progress_at<T>(settings, other, other);
  int count = 0;
  for (size_t i = 0; i < least.size(); ++i) count += most.at(i) > least[i] ? 1 : 0;
  return count;
}

TEST(Streams, WeightsArriveAndGradientsLeaveBesideTheBlocks) {
  for (const Layout& layout :
       {Layout{.offload = Offload::kAll}, {.ranks = 2, .zero = 3}, {.ranks = 2, .zero = 3, .offload = Offload::kAll}}) {
    const StepSettings settings = settings_of(layout);
    // The last block in each direction has no other to fetch.
    EXPECT_EQ(overlaps<op::Attention>(settings, kToDevice), 3);
    EXPECT_EQ(overlaps<op::AttentionBackward>(settings, kToDevice), 3);
    EXPECT_EQ(overlaps<op::AttentionBackward>(settings, kToHost), 4);
  }
}

}  // namespace
}  // namespace trireme::test
