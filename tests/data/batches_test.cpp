#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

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

}  // namespace
}  // namespace trireme::test
