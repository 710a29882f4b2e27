#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>

#include "comm/mesh.h"
#include "comm/trace/trace_collectives.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

template <class T>
Tensor row_of(std::vector<T>& values, DType dtype) {
  return host_tensor(values.data(), dtype, 1, std::ssize(values));
}

// The parameter is the limit on a message: results must be the same when it is forced to a few bytes.
using Messages = ::testing::TestWithParam<int64_t>;

TEST_P(Messages, SumsReachTheirRanksWhateverTheLength) {
  run_as_ranks(
      3,
      [](Collectives& world) {
        for (const int length : {1, 2, 3, 100, 102}) {
          std::vector<float> values(length);
          std::iota(values.begin(), values.end(), 1000.0F * static_cast<float>(world.rank()));
          std::vector<float> scattered = values;
          const Request all = world.all_reduce(row_of(values, DType::kF32));
          if (length % 3 == 0) world.wait(world.reduce_scatter(row_of(scattered, DType::kF32)));
          world.wait(all);
          for (int i = 0; i < length; ++i) {
            EXPECT_EQ(values[i], 3000 + 3 * i);
            EXPECT_TRUE(length % 3 != 0 || i / (length / 3) != world.rank() || scattered[i] == values[i]);
          }
        }
      },
      GetParam());
}

TEST_P(Messages, Bf16IsSummedInFp32) {
  run_as_ranks(
      5,
      [](Collectives& world) {
        // Added one by one in bf16, each 1 would vanish beside 256.
        std::vector<BFloat16> values(37, BFloat16::from(world.rank() == 0 ? 256 : 1));
        world.wait(world.all_reduce(row_of(values, DType::kBF16)));
        for (const BFloat16 value : values) EXPECT_EQ(value.to_float(), 260);
      },
      GetParam());
}

TEST_P(Messages, BytesMoveUnchanged) {
  run_as_ranks(
      3,
      [](Collectives& world) {
        const int me = world.rank();
        const auto nan_from = [](int rank) { return static_cast<uint16_t>(0xff81 + rank); };
        std::vector<uint16_t> gathered(21, nan_from(me));
        std::vector<uint16_t> broadcast(13, nan_from(me));
        std::vector<uint16_t> out(11, nan_from(me));
        std::vector<uint16_t> in(11);
        // Every rank sends before it receives, which would block for ever if a send held up the rest.
        for (const Request request :
             {world.send(row_of(out, DType::kBF16), (me + 1) % 3), world.all_gather(row_of(gathered, DType::kBF16)),
              world.broadcast(row_of(broadcast, DType::kBF16), 2),
              world.receive(row_of(in, DType::kBF16), (me + 2) % 3)}) {
          world.wait(request);
        }
        for (int i = 0; i < 21; ++i) EXPECT_EQ(gathered[i], nan_from(i / 7));
        EXPECT_EQ(broadcast, std::vector<uint16_t>(13, nan_from(2)));
        EXPECT_EQ(in, std::vector<uint16_t>(11, nan_from((me + 2) % 3)));
        EXPECT_EQ(world.exchange(std::string(me * 5, 'x')), (std::vector<std::string>{"", "xxxxx", "xxxxxxxxxx"}));
      },
      GetParam());
}

INSTANTIATE_TEST_SUITE_P(Limit, Messages, ::testing::Values(8, 24, kMessageBytes));

TEST(Collectives, ATransferEndsWhileItsRankIsBusyElsewhere) {
  std::atomic<bool> peer_is_done = false;
  run_as_ranks(
      2,
      [&](Collectives& world) {
        std::vector<float> values(64, 1);
        const Request request = world.all_reduce(row_of(values, DType::kF32));
        // Rank 0 makes no call until rank 1 has the sum, which takes many rounds from both.
        while (world.rank() == 0 && !peer_is_done) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        world.wait(request);
        peer_is_done = true;
        EXPECT_EQ(values, std::vector<float>(64, 2));
      },
      16);
}

TEST(Mesh, EachGroupHoldsTheRanksAlongItsAxis) {
  run_as_ranks(12, [](Collectives& world) {
    const Mesh mesh(world, {.tensor = 2, .shards = 2, .replicas = 1, .stages = 3});
    const auto members = [&](Collectives& group) { return group.exchange(std::to_string(world.rank())); };
    const std::vector groups = {members(mesh.tensor()), members(mesh.shards()), members(mesh.replicas()),
                                members(mesh.pipeline()), members(mesh.pipeline_ends())};
    using Groups = std::vector<std::vector<std::string>>;
    if (world.rank() == 11) {
      EXPECT_EQ(groups, (Groups{{{"10"}, {"11"}}, {{"9"}, {"11"}}, {"11"}, {"3", "7", "11"}, {{"3"}, {"11"}}}));
    }
    EXPECT_EQ(mesh.pipeline_ends().size(), mesh.here().stage == 1 ? 1 : 2);
  });
}

std::string mismatch_of(const std::function<void(Collectives&)>& body) {
  std::vector<RankRecord> records(3);
  for (int rank = 0; rank < 3; ++rank) body(*make_trace_collectives(rank, 3, records[rank]));
  return find_mismatch(records).value_or("none");
}

TEST(Trace, FindsCallsThatDiffer) {
  const auto floats = [](int64_t count) { return Tensor{.address = 8, .rows = 1, .cols = count, .stride = count}; };
  EXPECT_EQ(mismatch_of([&](Collectives& w) { w.wait(w.all_reduce(floats(3))); }), "none");
  EXPECT_TRUE(mentions(mismatch_of([&](Collectives& w) { w.wait(w.all_reduce(floats(w.rank() == 2 ? 4 : 3))); }),
                       {"12 bytes", "rank 0", "16 bytes", "rank 2"}));
  EXPECT_TRUE(mentions(
      mismatch_of([&](Collectives& w) { w.wait(w.rank() == 1 ? w.all_gather(floats(3)) : w.all_reduce(floats(3))); }),
      {"all-reduce", "all-gather", "rank 1"}));
  EXPECT_TRUE(mentions(mismatch_of([&](Collectives& w) { w.wait(w.rank() == 0 ? w.send(floats(1), 1) : Request{}); }),
                       {"send", "nothing on rank 1"}));
  EXPECT_TRUE(
      mentions(mismatch_of([&](Collectives& w) { w.wait(w.rank() == 0 ? w.receive(floats(1), 2) : Request{}); }),
               {"receive", "nothing on rank 2"}));
}

}  // namespace
}  // namespace trireme::test
