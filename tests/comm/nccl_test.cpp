// What is asked of NCCL, and in which order. tests/cli/gpu_ranks_test.cpp runs it on a stand-in library.

#include <gmock/gmock.h>

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "comm/mesh.h"
#include "comm/nccl/network.h"
#include "parallel/pipeline_schedule.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using enum TransferKind;
using namespace std::chrono_literals;
using nccl::Call;
using nccl::Element;
using ::testing::ElementsAre;

Tensor on_gpu(DType dtype, int64_t rows, int64_t cols) { return {1000, dtype, Place::kDevice, rows, cols, cols}; }

TEST(NcclCalls, AreInPlaceAsTheHeaderDefinesIt) {
  const auto of_rank_2 = [](const Transfer& transfer) { return nccl::call_for(transfer, 2, 4); };
  EXPECT_EQ(of_rank_2({kAllReduce, on_gpu(DType::kF64, 1, 3)}), (Call{kAllReduce, 1000, 1000, 3, Element::kF64}));
  EXPECT_EQ(of_rank_2({kReduceScatter, on_gpu(DType::kBF16, 8, 5)}),
            (Call{kReduceScatter, 1000, 1040, 10, Element::kBF16}));
  EXPECT_EQ(of_rank_2({kAllGather, on_gpu(DType::kF32, 1, 12)}), (Call{kAllGather, 1024, 1000, 12, Element::kByte}));
  EXPECT_EQ(of_rank_2({kBroadcast, on_gpu(DType::kI32, 1, 3), 1}),
            (Call{kBroadcast, 1000, 1000, 12, Element::kByte, 1}));
  EXPECT_EQ(of_rank_2({kSend, on_gpu(DType::kF16, 1, 3), 3}), (Call{kSend, 1000, 0, 6, Element::kByte, 3}));
  EXPECT_EQ(of_rank_2({kReceive, on_gpu(DType::kF32, 2, 3), 0}), (Call{kReceive, 0, 1000, 24, Element::kByte, 0}));
  constexpr int64_t kHuge = int64_t{1} << 34;
  EXPECT_EQ(of_rank_2({kReduceScatter, on_gpu(DType::kF32, 1, kHuge)}),
            (Call{kReduceScatter, 1000, 1000 + 2 * kHuge, kHuge / 4, Element::kF32}));

  EXPECT_ANY_THROW(of_rank_2({kAllGather, on_gpu(DType::kF32, 1, 6)}));
  EXPECT_ANY_THROW(of_rank_2({kAllReduce, on_gpu(DType::kI32, 1, 4)}));
  EXPECT_ANY_THROW(of_rank_2({kAllReduce, host_tensor(&kHuge, DType::kF64, 1, 1)}));
}

// It runs nothing by itself. Each stream is a list of steps, and the test says how many of them are done.
class Script final : public nccl::Api {
 public:
  static constexpr nccl::Stream kCompute{1};

  int version() override { return 0; }
  void use_gpu(int /*index*/) override {}
  std::string make_id() override { return "id"; }
  nccl::Comm join(const std::string& /*id*/, int /*rank*/, int /*ranks*/) override { return nccl::Comm(++joined); }
  void launch(nccl::Comm /*comm*/, nccl::Stream /*stream*/, std::span<const Call> calls) override {
    groups.emplace_back(calls.begin(), calls.end());
  }
  void check(nccl::Comm /*comm*/) override {
    if (has_failed) throw RunError("NCCL", "the peer has gone", "read its log");
  }
  void leave(nccl::Comm /*comm*/) noexcept override { ++left; }
  void abort(nccl::Comm /*comm*/) noexcept override { ++aborted; }

  nccl::Stream make_stream() override { return nccl::Stream(++handles_); }
  nccl::Event make_event() override { return nccl::Event(++handles_); }
  uintptr_t allocate(int64_t /*bytes*/) override { return 8; }
  void destroy(nccl::Stream /*stream*/) noexcept override {}
  void destroy(nccl::Event /*event*/) noexcept override {}
  void release(uintptr_t /*address*/) noexcept override {}

  void record(nccl::Event event, nccl::Stream stream) override {
    const std::scoped_lock lock(mutex_);
    waits_before_[event] = stream == kCompute ? waits_ : 1'000'000;
  }
  void wait(nccl::Stream stream, nccl::Event /*event*/) override { waits_ += stream == kCompute ? 1 : 0; }
  bool is_reached(nccl::Event event) override {
    const std::scoped_lock lock(mutex_);
    return waits_before_[event] <= waits_passed;
  }

  std::deque<std::vector<Call>> groups;
  std::atomic<int> waits_passed = -1;  // by the compute stream, which at first has not even come to one
  std::atomic<bool> has_failed = false;
  int joined = 0;
  int left = 0;
  std::atomic<int> aborted = 0;

 private:
  std::mutex mutex_;
  uintptr_t handles_ = 1;
  int waits_ = 0;
  std::map<nccl::Event, int> waits_before_;
};

// The calls of step/passes.cpp.
void follow(std::span<const PipelineAction> actions, Collectives& pipeline) {
  using Kind = PipelineAction::Kind;
  std::map<int, Request> mailboxes;
  for (const PipelineAction& action : actions) {
    const Tensor message = on_gpu(DType::kF32, 1, 1 + action.microbatch);
    if (action.kind == Kind::kReceive) {
      mailboxes[action.inbox] = pipeline.receive(message, action.peer);
    } else if (action.kind == Kind::kSent) {
      pipeline.wait(mailboxes[action.outbox]);
    } else {
      if (action.inbox >= 0) pipeline.wait(mailboxes[action.inbox]);
      if (action.outbox >= 0) mailboxes[action.outbox] = pipeline.send(message, action.peer);
    }
  }
}

// The worst that NCCL may do: nothing is buffered, and a group holds up all that follows it.
bool ends_if_every_group_blocks(std::vector<Script>& ranks) {
  const auto deliver = [&](int from) {
    if (ranks[from].groups.empty()) return false;
    std::vector<Call>& sends = ranks[from].groups.front();
    for (const Call& send : std::vector(sends)) {
      if (send.kind != kSend || ranks[send.peer].groups.empty()) continue;
      const auto is_its_receive = [&](const Call& call) { return call.kind == kReceive && call.peer == from; };
      std::vector<Call>& receives = ranks[send.peer].groups.front();
      const auto receive = std::ranges::find_if(receives, is_its_receive);
      if (receive == receives.end()) continue;
      EXPECT_EQ(receive->count, send.count);
      EXPECT_EQ(std::erase_if(receives, is_its_receive), 1) << "a group takes one receive from a peer";
      std::erase(sends, send);
      return true;
    }
    return false;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      moved |= deliver(rank);
      for (auto& groups = ranks[rank].groups; !groups.empty() && groups.front().empty(); moved = true)
        groups.pop_front();
    }
  }
  return std::ranges::all_of(ranks, [](const Script& rank) { return rank.groups.empty(); });
}

TEST(Nccl, NoPipelineDeadlocksEvenIfEveryCallBlocks) {
  for (const int stages : {2, 3, 4, 7}) {
    std::vector<Script> ranks(stages);
    run_as_ranks(stages, [&](Collectives& hosts) {
      CallRecord record;
      nccl::Network network(ranks[hosts.rank()], record, {0, [] { return Script::kCompute; }, {}});
      const std::unique_ptr<Collectives> world = network.connect(hosts);
      const Mesh mesh(*world, {.stages = stages});
      for (const int interleave : {1, 2, 3}) {
        PipelineSchedule schedule(stages, interleave);
        for (int microbatches = schedule.multiple(); microbatches <= 3 * stages; microbatches += schedule.multiple()) {
          for (const bool backward : {true, false}) {
            schedule.build(hosts.rank(), microbatches, backward);
            follow(schedule.actions(), mesh.pipeline());
          }
        }
      }
    });
    EXPECT_EQ(ranks[0].joined, stages == 2 ? 1 : 2) << "groups of the same ranks share a communicator";
    EXPECT_EQ(ranks[0].left, ranks[0].joined);
    EXPECT_EQ(ranks[0].groups.front().size(), stages == 2 ? 2 : 4) << "the neighbours are connected first";
    EXPECT_TRUE(ends_if_every_group_blocks(ranks)) << stages << " stages";
  }
}

bool comes_true(const std::function<bool()>& condition) {
  for (int i = 0; i < 30'000 && !condition(); ++i) std::this_thread::sleep_for(1ms);
  return condition();
}

TEST(Nccl, TheRecordShowsWhereTheGpuIsAndNotTheHost) {
  run_as_ranks(2, [](Collectives& hosts) {
    Script api;
    CallRecord record;
    std::atomic<bool> is_reported = false;
    nccl::Network network(api, record,
                          {0, [] { return Script::kCompute; }, [&](const std::exception&) { is_reported = true; }});
    const std::unique_ptr<Collectives> world = with_record(network.connect(hosts), record);
    for (int call = 1; call <= 300; ++call) world->wait(world->all_reduce(on_gpu(DType::kF32, 1, call)));

    std::this_thread::sleep_for(30ms);
    EXPECT_EQ(record.waiting_in(), "") << "a GPU that is stuck in its own work waits for nobody";
    const double before = record.seconds_waited();
    api.waits_passed = 99;
    EXPECT_TRUE(comes_true([&] { return record.waiting_in() == "all-reduce of 400 bytes of fp32 among 2 ranks"; }));
    EXPECT_TRUE(comes_true([&] { return record.seconds_waited() > before + 0.02; }));
    const std::vector<CallNote> notes = record.recent();
    EXPECT_THAT((std::vector{notes.front().number, notes.back().number}), ElementsAre(68, 131));
    api.waits_passed = 300;
    EXPECT_TRUE(comes_true([&] { return record.waiting_in().empty(); }));

    api.has_failed = true;
    EXPECT_TRUE(comes_true([&] { return is_reported.load(); }));
    network.abort();
    EXPECT_EQ(api.aborted, 1);
    EXPECT_TRUE(fails(ExitStatus::kFault, [&] { world->wait(world->all_reduce(on_gpu(DType::kF32, 1, 1))); },
                      {"after a failure"}));
  });
}

TEST(Nccl, ARankThatFailsAloneAbortsWhatIsInFlight) {
  run_as_ranks(2, [](Collectives& hosts) {
    Script api;
    CallRecord record;
    const auto fail = [&] {
      nccl::Network network(api, record, {0, [] { return Script::kCompute; }, {}});
      // Where an arena would be freed, which waits for all kernels.
      const std::shared_ptr<void> arena(nullptr, [&](void* /*memory*/) { EXPECT_EQ(api.aborted, 1); });
      const std::unique_ptr<Collectives> world = network.connect(hosts);
      world->wait(world->all_reduce(on_gpu(DType::kF32, 1, 1)));
      throw RunError("", "the disk is full", "free some");
    };
    EXPECT_TRUE(fails(ExitStatus::kFault, fail, {"disk"}));
    EXPECT_EQ(std::pair(api.aborted.load(), api.left), std::pair(1, 0));
  });
}

}  // namespace
}  // namespace trireme::test
