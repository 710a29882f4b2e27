// Every layout against one process. Ranks are threads on the real collectives, each with a device whose memory
// the host cannot read and which starts as NaN.

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <mutex>

#include "step/rig.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using enum Offload;

struct Case {
  Layout layout;
  Recompute recompute = Recompute::kNone;
  int64_t microbatch_tokens = 101;
  bool tied = true;
  int64_t message_bytes = kMessageBytes;

  std::string name() const {
    return fmt::format("ranks{}_tensor{}_pipeline{}x{}_zero{}_group{}_offload{}_recompute{}_tokens{}_{}{}",
                       layout.ranks, layout.tensor, layout.pipeline, layout.interleave, layout.zero, layout.shard_group,
                       static_cast<int>(layout.offload), static_cast<int>(recompute), microbatch_tokens,
                       tied ? "tied" : "untied", message_bytes == kMessageBytes ? "" : "_cut");
  }
};

struct History {
  Tensors initial;
  std::vector<UpdateResult> updates;
  std::vector<Tensors> gradients;
  Tensors weights;
  Score evaluation;
};

// Batches of 2, 7, 1, 9 and 3 samples: fewer than the ranks, more than they divide, and one with no target.
const SampleSet& samples() {
  static const SampleSet set = random_samples({11, 101, 37, 3, 64, 23, 90, 9, 48, 17}, 3);
  return set;
}

std::vector<Sample> batch_of(int update) {
  constexpr std::pair<int, int> kRanges[] = {{0, 2}, {2, 9}, {9, 10}, {1, 10}, {3, 6}};
  const std::vector<Sample> all = all_of(samples());
  return {all.begin() + kRanges[update].first, all.begin() + kRanges[update].second};
}

StepSettings settings_of(const Case& c, const StateDTypes& dtypes = {}) {
  StepSettings settings = settings_for(tiny_architecture(c.tied), samples());
  settings.layout = c.layout;
  settings.recompute = c.recompute;
  settings.microbatch_tokens = c.microbatch_tokens;
  settings.dtypes = dtypes;
  settings.stripe_tokens = c.tied ? 32 : 0;  // so that microbatches have one stripe, two or four
  // With the default epsilon, Adam would blow the rounding noise in a key bias's near-zero gradient up to full steps.
  settings.optimizer = {.epsilon = 1e-4, .weight_decay = 0.1, .clip_norm = 0.1};
  check_layout(settings.layout, settings.architecture);
  return settings;
}

History train(const Case& c, const StateDTypes& dtypes = {}) {
  std::vector<History> histories(c.layout.ranks);
  run_as_ranks(
      c.layout.ranks,
      [&](Collectives& world) {
        History& history = histories[world.rank()];
        Rig rig(settings_of(c, dtypes), nullptr, &world);
        history.initial = rig.weights();
        for (int update = 0; update < 5; ++update) {
          history.updates.push_back(rig->update(batch_of(update), update, 1e-3));
          if (update != 3)
            history.gradients.push_back(rig.gradients());  // which would also end the transfers in flight
        }
        history.evaluation = rig->evaluate(batch_of(1));
        history.weights = rig.weights();
      },
      c.message_bytes);
  for (const History& history : histories) {
    EXPECT_EQ(history.updates.back().gradient_norm, histories[0].updates.back().gradient_norm);
    EXPECT_EQ(history.evaluation.loss_sum, histories[0].evaluation.loss_sum);
  }
  return histories[0];
}

Case one_process(const Case& c) { return {.microbatch_tokens = samples().tokens(), .tied = c.tied}; }

std::vector<Case> cases() {
  std::vector<Case> all = {
      {.layout = {.ranks = 16, .tensor = 8, .pipeline = 2}},
      {.layout = {.ranks = 4, .tensor = 4}, .tied = false},
      {.layout = {.ranks = 3, .pipeline = 3, .interleave = 2}},
      {.layout = {.ranks = 7, .pipeline = 7}},
      {.layout = {.ranks = 4, .zero = 3, .shard_group = 2}},
      {.layout = {.ranks = 8, .tensor = 2, .pipeline = 2, .zero = 3, .offload = kAll}, .recompute = Recompute::kFull},
      {.layout = {.ranks = 8, .tensor = 2, .pipeline = 2, .zero = 0, .offload = kOptimizer}},
      {.layout = {.ranks = 2, .zero = 3}, .message_bytes = 200},
      {.layout = {.offload = kOptimizer}, .recompute = Recompute::kSelective},
      {.layout = {.offload = kAll}, .recompute = Recompute::kFull, .tied = false},
  };
  for (int zero = 0; zero <= 3; ++zero) {
    for (const int64_t tokens : {101, 400})
      all.push_back({.layout = {.ranks = zero == 1 ? 3 : 4, .zero = zero}, .microbatch_tokens = tokens});
  }

  const RandomStream random(17, "layouts");
  uint64_t draws = 0;
  const auto pick = [&](std::initializer_list<int> values) {
    return values.begin()[random.below(draws++, values.size())];
  };
  while (all.size() < 42) {
    Layout layout{.tensor = pick({1, 2, 4}), .pipeline = pick({1, 2, 3}), .zero = pick({0, 1, 2, 3})};
    const int data = pick({1, 2, 3, 4});
    layout.ranks = layout.tensor * layout.pipeline * data;
    layout.interleave = layout.pipeline > 1 ? pick({1, 2}) : 1;
    layout.shard_group = data == 4 && layout.zero > 0 ? pick({0, 2}) : 0;
    layout.offload = static_cast<Offload>(pick({0, 0, 1, 2}));
    const Case drawn{layout, static_cast<Recompute>(pick({0, 1, 2})), pick({102, 128, 300}), pick({0, 1}) == 1};
    if (layout.ranks <= 12 && std::ranges::count(all, drawn.name(), &Case::name) == 0) all.push_back(drawn);
  }
  return all;
}

using Layouts = ::testing::TestWithParam<Case>;

TEST_P(Layouts, TrainAsOneProcessDoes) {
  const History expected = train(one_process(GetParam()));
  const History actual = train(GetParam());
  EXPECT_EQ(actual.initial, expected.initial);
  for (size_t i = 0; i < expected.updates.size(); ++i) {
    const UpdateResult& wanted = expected.updates[i];
    ASSERT_GT(wanted.gradient_norm, 0.1) << "clipping is active";
    EXPECT_NEAR(actual.updates[i].score.loss(), wanted.score.loss(), 1e-5 * wanted.score.loss());
    EXPECT_NEAR(actual.updates[i].gradient_norm, wanted.gradient_norm, 1e-4 * wanted.gradient_norm);
  }
  for (size_t i = 0; i < expected.gradients.size(); ++i)
    EXPECT_TRUE(are_close(actual.gradients[i], expected.gradients[i], 1e-4));
  EXPECT_TRUE(are_close(actual.weights, expected.weights, 1e-5));
  EXPECT_NEAR(actual.evaluation.loss(), expected.evaluation.loss(), 1e-5 * expected.evaluation.loss());
  EXPECT_EQ(actual.evaluation.correct, expected.evaluation.correct);
}

std::string name_of_case(const ::testing::TestParamInfo<Case>& each) { return each.param.name(); }
INSTANTIATE_TEST_SUITE_P(Sample, Layouts, ::testing::ValuesIn(cases()), name_of_case);

using MixedLayouts = ::testing::TestWithParam<Case>;

TEST_P(MixedLayouts, EachBf16OptionStaysNearFp32) {
  constexpr DType kWide = DType::kF32;
  constexpr DType kNarrow = DType::kBF16;
  const History expected = train(one_process(GetParam()));
  for (const StateDTypes& dtypes : {StateDTypes{kNarrow, kWide, kWide, kWide},
                                    {kWide, kNarrow, kWide, kWide},
                                    {kWide, kWide, kNarrow, kWide},
                                    {kWide, kWide, kWide, kNarrow},
                                    {kNarrow, kNarrow, kNarrow, kNarrow}}) {
    const History actual = train(GetParam(), dtypes);
    EXPECT_NE(actual.weights, expected.weights);
    EXPECT_TRUE(are_close(actual.gradients[0], expected.gradients[0], 0.1));
    EXPECT_NEAR(actual.evaluation.loss(), expected.evaluation.loss(), 5e-3 * expected.evaluation.loss());
  }
}

// Zeroes what reaches the optimizer, wherever that runs.
void drop_gradients(Rig& rig) {
  rig.device().tamper = [](const Op& op) {
    const auto* backward = std::get_if<op::CrossEntropyBackward>(&op);
    for (int64_t row = 0; backward != nullptr && row < backward->logits.rows; ++row)
      std::fill_n(backward->logits.row(row), backward->logits.first_rows(1).bytes(), std::byte{0});
  };
}

Tensors weights_after_decay(const Case& c, DType master, int updates) {
  Tensors weights;
  run_as_ranks(c.layout.ranks, [&](Collectives& world) {
    Rig rig(settings_of(c, {.master = master}), nullptr, &world);
    drop_gradients(rig);
    for (int update = 0; update < updates; ++update) rig->update(batch_of(0), update, 0.1);
    Tensors collected = rig.weights();
    if (world.rank() == 0) weights = std::move(collected);
  });
  return weights;
}

TEST_P(MixedLayouts, OnlyMatricesDecay) {
  const Tensors after = weights_after_decay(GetParam(), DType::kF32, 1);
  for (auto [name, expected] : weights_after_decay(GetParam(), DType::kF32, 0)) {
    const bool decays = name.ends_with(".weight") && name.find("norm") == std::string::npos;
    for (float& value : expected) value *= decays ? 0.99F : 1;
    EXPECT_EQ(after.at(name), expected) << name;
  }
}

TEST_P(MixedLayouts, StochasticRoundingDrawsTheSameBitsAsInOneProcess) {
  EXPECT_EQ(weights_after_decay(GetParam(), DType::kBF16, 3),
            weights_after_decay(one_process(GetParam()), DType::kBF16, 3));
}

TEST_P(MixedLayouts, ANanOnOneRankMakesAllSkipTheUpdate) {
  const auto weights_after = [&](bool with_bad_update) {
    Tensors weights;
    run_as_ranks(GetParam().layout.ranks, [&](Collectives& world) {
      Rig rig(settings_of(GetParam()), nullptr, &world);
      bool poison = with_bad_update && world.rank() == world.size() - 1;
      rig.device().tamper = [&](const Op& op) {
        const auto* backward = std::get_if<op::NormBackward>(&op);
        if (backward != nullptr && poison) *backward->d_weight.row<float>(0) = std::numeric_limits<float>::quiet_NaN();
      };
      if (with_bad_update) {
        EXPECT_EQ(rig->update(batch_of(1), 0, 1e-3).outcome, UpdateResult::Outcome::kNotFinite);
      }
      rig.device().synchronize();
      poison = false;
      EXPECT_EQ(rig->update(batch_of(0), 1, 1e-3).outcome, UpdateResult::Outcome::kApplied);
      Tensors collected = rig.weights();
      if (world.rank() == 0) weights = std::move(collected);
    });
    return weights;
  };
  EXPECT_EQ(weights_after(true), weights_after(false));
}

// Tied tables, norms across a tensor group and replicas all have copies, of which an export shows only one.
TEST_P(MixedLayouts, CopiesStayBitIdentical) {
  std::mutex mutex;
  std::map<std::pair<std::string, int64_t>, uint32_t> first_seen;
  int64_t copies = 0;
  run_as_ranks(GetParam().layout.ranks, [&](Collectives& world) {
    Rig rig(settings_of(GetParam()), nullptr, &world);
    for (int update = 0; update < 20; ++update) rig->update(batch_of(update % 2 * 2), update, 1e-2);
    rig->synchronize();
    for (const int unit : rig->placement().units()) {
      for (const Piece& piece : rig->placement().pieces(unit)) {
        std::vector<uint32_t> bits(piece.size);
        rig.device().download(bits.data(), piece.of(rig->state().master(unit)));
        const std::scoped_lock lock(mutex);
        piece.window.for_each_run(0, piece.size, [&](int64_t offset, int64_t index, int64_t count) {
          for (int64_t i = 0; i < count; ++i) {
            const auto [entry, is_new] = first_seen.insert({{piece.parameter->name, index + i}, bits[offset + i]});
            copies += is_new ? 0 : 1;
            ASSERT_EQ(entry->second, bits[offset + i]) << piece.parameter->name;
          }
        });
      }
    }
  });
  EXPECT_EQ(copies > 0, GetParam().layout.ranks > 1);
}

INSTANTIATE_TEST_SUITE_P(Sample, MixedLayouts,
                         ::testing::Values(Case{}, Case{.layout = {.ranks = 4, .zero = 1, .shard_group = 2}},
                                           Case{.layout = {.ranks = 4, .tensor = 2, .pipeline = 2}},
                                           Case{
                                               .layout = {.ranks = 4, .pipeline = 2, .zero = 3, .offload = kOptimizer}},
                                           Case{.layout = {.ranks = 4, .tensor = 2, .zero = 2, .offload = kAll}}),
                         name_of_case);

}  // namespace
}  // namespace trireme::test
