#include "parallel/layout.h"

#include "support/fixtures.h"

namespace trireme::test {
namespace {

Architecture llama3_8b() {
  const BlockSpec block{
      {{.body = AttentionSpec{.modules = {"q", "k", "v", "o"}, .heads = 32, .kv_heads = 8, .head_size = 128}},
       {.body = MlpSpec{.modules = {.gate = "gate"}, .width = 14336}}}};
  return {.vocabulary = 128256, .width = 4096, .blocks = std::vector(32, block)};
}

TEST(Layout, ARefusalGivesValuesThatWork) {
  const auto refused = [](const Layout& layout, std::initializer_list<std::string_view> words) {
    return refuses([&] { check_layout(layout, llama3_8b()); }, words);
  };
  EXPECT_NO_THROW(check_layout({.ranks = 16, .tensor = 8, .pipeline = 2}, llama3_8b()));
  EXPECT_NO_THROW(check_layout({.ranks = 16, .tensor = 16}, llama3_8b()));
  EXPECT_TRUE(
      refused({.ranks = 64, .tensor = 64}, {"parallel.tensor", "heads 32, KV heads 8", "1, 2, 4, 8, 16 or 32"}));
  EXPECT_TRUE(refused({.ranks = 6, .tensor = 4}, {"parallel.tensor 4", "6 ranks", "--ranks 4", "2 x 3"}));
  EXPECT_TRUE(refused({.ranks = 16, .pipeline = 16, .interleave = 3}, {"parallel.interleave 3", "48 blocks", "32"}));
  EXPECT_TRUE(refused({.ranks = 2, .expert = 2}, {"parallel.expert", "no experts"}));
  EXPECT_TRUE(refused({.interleave = 2}, {"parallel.interleave", "parallel.pipeline"}));
  EXPECT_TRUE(refused({.ranks = 6, .zero = 3, .shard_group = 4}, {"parallel.shard_group", "1, 2, 3 or 6"}));
  EXPECT_TRUE(refused({.ranks = 4, .zero = 0, .shard_group = 2}, {"parallel.shard_group", "parallel.zero"}));
}

std::vector<int64_t> counts(int pipeline, int interleave, const Architecture& model = llama3_8b()) {
  std::vector<int64_t> blocks;
  int64_t next = 0;
  for (const BlockRange& range : split_blocks(model, {.pipeline = pipeline, .interleave = interleave})) {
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

TEST(Layout, StagesAreBalancedForBlocksThatDiffer) {
  Architecture model = llama3_8b();
  model.vocabulary = 8;
  // A block without its MLP costs 0.19 of the others.
  for (int block = 0; block < 16; ++block) model.blocks[block].sublayers.pop_back();
  EXPECT_EQ(counts(2, 1, model), (std::vector<int64_t>{22, 10}));
  EXPECT_EQ(counts(32, 1, model), std::vector<int64_t>(32, 1));
}

}  // namespace
}  // namespace trireme::test
