#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

#include "data/masking.h"
#include "data/order.h"
#include "data/packing.h"

namespace trireme::test {
namespace {

using Ids = std::vector<int32_t>;

// Every token of sample i is i.
SampleSet samples_of(const std::vector<int>& lengths) {
  SampleSet samples;
  for (const int length : lengths) {
    const Ids ids(length, static_cast<int32_t>(samples.size()));
    samples.add(ids, ids, length);
  }
  return samples;
}

std::vector<Ids> batches(const SampleSet& samples, const OrderSettings& settings, int count) {
  BatchOrder order(samples, settings);
  std::vector<Ids> all(count);
  for (Ids& batch : all) {
    for (const Sample& sample : order.next()) batch.push_back(sample.ids[0]);
  }
  return all;
}

TEST(Order, TheShortLastBatchIsKeptUnlessAskedOtherwise) {
  const SampleSet samples = samples_of(std::vector(10, 3));
  OrderSettings settings{.batch = {4}, .shuffle = false};
  EXPECT_EQ(batches(samples, settings, 4), (std::vector<Ids>{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9}, {0, 1, 2, 3}}));
  settings.drop_last = true;
  EXPECT_EQ(batches(samples, settings, 3).back(), (Ids{0, 1, 2, 3}));
  EXPECT_EQ(BatchOrder(samples, settings).dropped_samples(), 2);
  settings.batch.count = 11;
  EXPECT_TRUE(BatchOrder(samples, settings).empty());
}

TEST(Order, AnEpochIsCutToAMultipleOfSamplesOrToANumberOfUpdates) {
  const SampleSet samples = samples_of(std::vector(7, 3));
  EXPECT_EQ(batches(samples, {.batch = {4}, .shuffle = false, .epoch_multiple = 2}, 3),
            (std::vector<Ids>{{0, 1, 2, 3}, {4, 5}, {0, 1, 2, 3}}));
  EXPECT_EQ(batches(samples, {.batch = {2}, .shuffle = false, .epoch_updates = 2}, 3),
            (std::vector<Ids>{{0, 1}, {2, 3}, {0, 1}}));
}

TEST(Order, ABatchOfTokensTakesWholeSamplesAndAtLeastOne) {
  const SampleSet samples = samples_of({4, 6, 20, 2, 3, 9});
  const OrderSettings settings{.batch = {10, true}, .shuffle = false};
  EXPECT_EQ(batches(samples, settings, 4), (std::vector<Ids>{{0, 1}, {2}, {3, 4}, {5}}));
  EXPECT_EQ(BatchOrder(samples, settings).most_samples(), 3);
}

TEST(Order, EachEpochIsANewPermutationThatTheSeedFixes) {
  const SampleSet samples = samples_of(std::vector(50, 2));
  const std::vector<Ids> epochs = batches(samples, {.batch = {50}, .seed = 1}, 2);
  Ids every(50);
  std::iota(every.begin(), every.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(epochs[0], every) && std::ranges::is_permutation(epochs[1], every));
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(epochs, batches(samples, {.batch = {50}, .seed = 1}, 2));
  EXPECT_NE(epochs, batches(samples, {.batch = {50}, .seed = 2}, 2));
}

RC_GTEST_PROP(Packer, EverySampleLandsInOneMicrobatchThatHasRoom, ()) {
  const auto lengths = *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 100)));
  const SampleSet samples = samples_of(lengths);
  const Packer::Limits limits{samples.longest() + *rc::gen::inRange(0, 200), *rc::gen::inRange(1, 9), samples.size(),
                              samples.longest()};
  BatchOrder order(samples, {.batch = {samples.size()}});
  Packer packer(limits);
  packer.pack(order.next());

  RC_ASSERT(packer.microbatches() % limits.multiple == 0);
  RC_ASSERT(packer.microbatches() <= packer.most_microbatches());
  std::vector<int> seen(lengths.size());
  for (int64_t i = 0; i < packer.microbatches(); ++i) {
    RC_ASSERT(tokens_in(packer.microbatch(i)) <= limits.capacity);
    for (const Sample& sample : packer.microbatch(i)) ++seen[sample.ids[0]];
  }
  RC_ASSERT(seen == std::vector(lengths.size(), 1));
}

TEST(FlatMicrobatch, NoTokenPredictsAcrossASampleBoundary) {
  const Ids a = {5, 6, 7};
  const Ids b = {8, 9};
  const Ids a_labels = {5, kNoTarget, 7};
  FlatMicrobatch flat(8, 4);
  SampleSet samples;
  samples.add(a, a_labels, 3);
  samples.add(b, b, 2);
  flat.assign(std::vector{samples[0], samples[1]});
  EXPECT_EQ(flat.ids, (Ids{5, 6, 7, 8, 9, 0, 0, 0}));
  EXPECT_EQ(flat.positions, (Ids{0, 1, 2, 0, 1, 0, 0, 0}));
  EXPECT_EQ(flat.sample_starts, (Ids{0, 3, 5, 8}));
  EXPECT_EQ(flat.target_rows, (Ids{1, 3, -1, -1}));
  EXPECT_EQ(flat.target_ids, (Ids{7, 9, -1, -1}));

  flat.assign({});
  EXPECT_EQ(flat.sample_starts, (Ids{0, 4}));
  EXPECT_TRUE(flat.target_ids.empty());
}

TEST(FlatMicrobatch, MaskedRowsAreNotShiftedAndTokensKnowTheirSample) {
  SampleSet samples;
  samples.add({.ids = Ids{3, 6}, .labels = Ids{9, kNoTarget}, .prediction = Prediction::kInPlace});
  samples.add({Ids{7, 3, 8}, Ids{kNoTarget, 5, kNoTarget}, Ids{1, 1, 1, 20, 21, 22}, Prediction::kInPlace});
  Packer packer({.capacity = 8, .multiple = 1, .most_samples = 2, .longest_sample = 3});
  packer.pack(std::vector{samples[0], samples[1]});
  FlatMicrobatch flat(8, 2, 2);
  flat.assign(packer.microbatch(0));
  EXPECT_EQ(flat.target_rows, (Ids{0, 3}));
  EXPECT_EQ(flat.target_ids, (Ids{9, 5}));
  EXPECT_EQ(flat.sample_indices, (Ids{0, 0, 1, 1, 1, -1}));
  EXPECT_EQ(flat.channel_ids, (Ids{0, 0, 1, 1, 1, 0, 0, 0, 20, 21, 22, 0}));
}

constexpr int32_t kMask = 3;

// Samples of [CLS], `length` ordinary tokens and [SEP].
SampleSet maskable(int count, int length, uint64_t seed) {
  Ids ids(length + 2, 500);
  Ids labels = ids;
  ids.front() = 1;
  ids.back() = 2;
  labels.front() = labels.back() = kNoTarget;
  SampleSet samples;
  for (int i = 0; i < count; ++i) samples.add({.ids = ids, .labels = labels, .prediction = Prediction::kDrawn});
  samples.set_masking({.mask_id = kMask, .vocabulary = 1000, .special_ids = {0, 1, 2, kMask, 999}, .seed = seed});
  return samples;
}

TEST(Masks, FifteenPercentAreTargetsSplitEightyTenTenAndNeverFillerOrSpecial) {
  for (const int length : {3, 61}) {
    const SampleSet samples = maskable(16, length, 17);
    BatchOrder order(samples, {.batch = {7}});
    FlatMicrobatch flat(512, 32);
    double candidates = 0;
    double targets = 0;
    double masked = 0;
    double unchanged = 0;
    std::vector<double> at_position(length + 2);
    while (candidates < 100'000) {
      const std::span<const Sample> batch = order.next();
      flat.assign(batch);
      ASSERT_EQ(std::ranges::count(flat.target_ids, 500), targets_in(batch));
      candidates += static_cast<double>(length * batch.size());
      for (const int32_t row : std::span(flat.target_rows).first(targets_in(batch))) {
        ASSERT_LT(row, tokens_in(batch));
        ASSERT_TRUE(flat.ids[row] >= kMask && flat.ids[row] < 999);
        ++targets;
        ++at_position[flat.positions[row]];
        masked += flat.ids[row] == kMask ? 1 : 0;
        unchanged += flat.ids[row] == 500 ? 1 : 0;
      }
    }
    EXPECT_NEAR(targets / candidates, 0.15, 0.004);
    EXPECT_NEAR(masked / targets, 0.8, 0.01);
    EXPECT_NEAR(unchanged / targets, 0.1, 0.01);
    EXPECT_EQ(at_position.front() + at_position.back(), 0);
    for (int t = 1; t <= length; ++t) EXPECT_NEAR(at_position[t] * length / targets, 1, 0.25);
  }
}

TEST(Masks, AreNewEachEpochAndDependOnlyOnTheSeed) {
  const auto epochs = [](uint64_t seed, int64_t batch) {
    const SampleSet samples = maskable(4, 100, seed);
    BatchOrder order(samples, {.batch = {batch}, .shuffle = false});
    std::vector<Ids> all;
    while (all.size() < 8) {
      for (const Sample& sample : order.next()) all.push_back(as_trained(sample).ids);
    }
    return all;
  };
  const std::vector<Ids> first = epochs(1, 2);
  EXPECT_NE(first[0], first[1]);
  EXPECT_NE(first[0], first[4]);
  EXPECT_EQ(epochs(1, 3), first);
  EXPECT_NE(epochs(2, 2), first);
}

// One token each: the numbers from `first` on.
SampleSet numbered(int32_t first, int32_t count) {
  SampleSet samples;
  for (int32_t id = first; id < first + count; ++id) samples.add(Ids{id}, Ids{id}, 1);
  return samples;
}

TEST(Mixture, EachEpochHasTheSharesAndALargeSetIsReadOnFromWhereItStopped) {
  const std::vector sets = {numbered(0, 90), numbered(100, 10)};
  const SampleSet mixed = SampleSet::join(sets, std::vector{3.0, 7.0});
  for (const bool shuffle : {false, true}) {
    const std::vector<Ids> epochs = batches(mixed, {.batch = {100}, .shuffle = shuffle, .seed = 5}, 3);
    Ids seen(110);
    for (const Ids& epoch : epochs) {
      EXPECT_EQ(std::ranges::count_if(epoch, [](int32_t id) { return id < 100; }), 30);
      EXPECT_GT(std::count_if(epoch.begin() + 70, epoch.end(), [](int32_t id) { return id < 100; }), 0);
      for (const int32_t id : epoch) ++seen[id];
    }
    EXPECT_EQ(std::ranges::count(seen, 1), 90);
    EXPECT_EQ(std::ranges::count(seen, 21), 10);
  }
  EXPECT_NE(mixed.hash(), SampleSet::join(sets).hash());
  EXPECT_EQ(mixed.hash(), SampleSet::join(sets, std::vector{6.0, 14.0}).hash());
}

RC_GTEST_PROP(Mixture, NoBatchPassesTheBounds, ()) {
  const auto lengths = rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 30)));
  const std::vector sets = {samples_of(*lengths), samples_of(*lengths)};
  const SampleSet mixed = SampleSet::join(sets, std::vector{1.0 * *rc::gen::inRange(1, 100), 10.0});
  BatchOrder order(mixed, {.batch = {*rc::gen::inRange(1, 200), *rc::gen::arbitrary<bool>()}});
  while (order.clock().epochs < 3) {
    const std::span<const Sample> batch = order.next();
    RC_ASSERT(std::ssize(batch) <= order.most_samples() && tokens_in(batch) <= order.most_tokens());
  }
}

TEST(HeldOut, SamplesComeFromAllOverAndAreInOneSetOnly) {
  const auto [rest, held] = numbered(0, 103).hold_out(10);
  ASSERT_EQ(held.size(), 10);
  Ids all;
  for (int64_t i = 0; i < rest.size(); ++i) all.push_back(rest[i].ids[0]);
  for (int64_t i = 0; i < held.size(); ++i) {
    EXPECT_NEAR(held[i].ids[0], 10.3 * (i + 0.5), 6);
    all.push_back(held[i].ids[0]);
  }
  std::ranges::sort(all);
  Ids expected(103);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(all, expected);
}

}  // namespace
}  // namespace trireme::test
