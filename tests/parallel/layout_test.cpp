#include "parallel/layout.h"

#include "support/fixtures.h"

namespace trireme::test {
namespace {

Architecture llama3_8b() {
  return {.vocabulary = 128256,
          .width = 4096,
          .blocks = 32,
          .heads = 32,
          .key_heads = 8,
          .head_size = 128,
          .mlp_width = 14336};
}

TEST(Layout, ARefusalGivesValuesThatWork) {
  const auto refused = [](const Layout& layout, std::initializer_list<std::string_view> words) {
    return refuses([&] { check_layout(layout, llama3_8b()); }, words);
  };
  EXPECT_NO_THROW(check_layout({.ranks = 16, .tensor = 8, .pipeline = 2}, llama3_8b()));
  EXPECT_TRUE(refused({.ranks = 16, .tensor = 16}, {"parallel.tensor", "8 key heads", "1, 2, 4 or 8"}));
  EXPECT_TRUE(refused({.ranks = 6, .tensor = 4}, {"parallel.tensor 4", "6 ranks", "--ranks 4", "2 x 3"}));
  EXPECT_TRUE(refused({.ranks = 16, .pipeline = 16, .interleave = 3}, {"parallel.interleave 3", "48 blocks", "32"}));
  EXPECT_TRUE(refused({.interleave = 2}, {"parallel.interleave", "parallel.pipeline"}));
  EXPECT_TRUE(refused({.ranks = 6, .zero = 3, .shard_group = 4}, {"parallel.shard_group", "1, 2, 3 or 6"}));
  EXPECT_TRUE(refused({.ranks = 4, .zero = 0, .shard_group = 2}, {"parallel.shard_group", "parallel.zero"}));
}

std::vector<int64_t> counts(int pipeline, int interleave) {
  std::vector<int64_t> blocks;
  int64_t next = 0;
  for (const BlockRange& range : split_blocks(llama3_8b(), {.pipeline = pipeline, .interleave = interleave})) {
    EXPECT_EQ(range.first, next);
    next = range.end();
    blocks.push_back(range.count);
  }
  return blocks;
}

// This head costs as much as 2.4 blocks.
TEST(Layout, StagesAreBalancedForTheHead) {
  EXPECT_EQ(counts(1, 1), (std::vector<int64_t>{32}));
  EXPECT_EQ(counts(2, 1), (std::vector<int64_t>{17, 15}));
  EXPECT_EQ(counts(5, 1), (std::vector<int64_t>{6, 7, 7, 7, 5}));
  EXPECT_EQ(counts(2, 2), (std::vector<int64_t>{8, 9, 9, 6}));
  EXPECT_EQ(counts(32, 1), std::vector<int64_t>(32, 1));
}

}  // namespace
}  // namespace trireme::test
