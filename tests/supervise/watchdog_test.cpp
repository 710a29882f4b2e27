// The parts that notice faults and time limits, without processes. cli/faults_test.cpp has them in real ones.

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "supervise/stragglers.h"
#include "supervise/time_limit.h"
#include "supervise/verdict.h"
#include "supervise/vitals.h"
#include "supervise/watchdog_server.h"
#include "support/fixtures.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using namespace std::chrono_literals;

// Four ranks, each on its own host, with a timeout of 10 s. Every report goes through its encoding.
class Trial : public ::testing::Test {
 protected:
  Trial() {
    for (int rank = 0; rank < 4; ++rank) {
      hear(rank, rank_report::Hello{
                     rank, "node" + std::to_string(rank % hosts_), {}, {int64_t{8} << 30, "the cgroup's limit"}, 5});
      beats_.push_back(
          {.updates = 12, .silence_limit = 10, .stall_limit = 10, .resident_bytes = int64_t{7} << 30, .oom_kills = 5});
    }
    pass(1, {0, 1, 2, 3}, {0, 1, 2, 3});
  }

  void hear(int rank, const Report& report) { detector_.hear(rank, *decode_report(encode(report))); }

  void pass(int seconds, const std::vector<int>& heard, const std::vector<int>& moving) {
    for (int second = 0; second < seconds; ++second) {
      for (const int rank : moving) ++beats_[rank].pulse;
      for (const int rank : heard) hear(rank, beats_[rank]);
      detector_.pass_time(1);
    }
  }

  void wait_in(const std::string& call, const std::vector<int>& ranks) {
    for (const int rank : ranks) beats_[rank].waiting_in = call;
  }

  std::string cause(std::optional<int> own_rank = std::nullopt) const {
    return detector_.finding() ? verdict_of(detector_, own_rank).cause : "none";
  }

  int hosts_ = 3;
  FailureDetector detector_{4};
  std::vector<rank_report::Heartbeat> beats_;
};

TEST_F(Trial, SlowWorkThatMovesIsNoStallHoweverLongOthersWait) {
  wait_in("vote", {1, 2, 3});
  beats_[0].activity = "saving a checkpoint";
  for (int i = 0; i < 100; ++i) {
    pass(8, {0, 1, 2, 3}, {});
    pass(1, {0, 1, 2, 3}, {0});
  }
  wait_in("", {1, 2, 3});
  pass(2, {0, 1, 2, 3}, {0});
  EXPECT_EQ(cause(), "none");
  wait_in("vote", {1, 2, 3});
  pass(11, {0, 1, 2, 3}, {});
  EXPECT_TRUE(mentions(cause(), {"rank 0 on node0 stalled while saving a checkpoint, after update 12",
                                 "ranks 1, 2 and 3 were waiting in a vote"}));
}

TEST_F(Trial, TheSilentRankIsBlamedAndNotThoseThatWait) {
  wait_in("all-reduce", {0, 1, 2, 3});
  pass(9, {0, 1, 3}, {});
  EXPECT_EQ(cause(), "none");
  pass(2, {0, 1, 3}, {});
  EXPECT_TRUE(mentions(cause(0), {"rank 2 on node2 froze or was cut off in update 13",
                                  "ranks 0, 1 and 3 were waiting in an all-reduce"}));
}

TEST_F(Trial, ADetectorThatHearsNoOtherHostBlamesItsOwn) {
  pass(11, {0, 3}, {0, 3});
  EXPECT_TRUE(mentions(cause(0), {"rank 0 on node0 was cut off"}));
}

TEST_F(Trial, RanksThatAllWaitAreADeadlock) {
  wait_in("all-gather", {0, 1, 2, 3});
  pass(2, {0, 1, 2, 3}, {0, 2, 3});
  pass(11, {0, 1, 2, 3}, {});
  EXPECT_TRUE(mentions(cause(), {"every rank waits", "first to stop was rank 1"}));
}

TEST_F(Trial, ADeathOutranksAComplaintThatCameFirstAndItsHostCountsTheKill) {
  hear(1, rank_report::Fault{ending_of(RunError("MPI", "connection reset", ""), 1)});
  detector_.lose(3);
  detector_.lose(2);
  beats_[0].oom_kills = 6;
  pass(1, {0}, {});
  EXPECT_TRUE(mentions(
      cause(), {"rank 3 on node0 was killed (SIGKILL) in update 13", "7.00 GiB", "limit is 8.00 GiB", "1 OOM kill"}));
  EXPECT_TRUE(mentions(verdict_of(detector_, 0).remedy, {"ran out of memory"}));
  EXPECT_EQ(verdict_of(detector_, 0).cause_id, "host-oom-kill");
}

TEST_F(Trial, AKillThatTheCgroupDidNotCountIsNotPutDownToMemory) {
  detector_.lose(3);
  pass(1, {0, 1, 2}, {});
  EXPECT_TRUE(mentions(cause(), {"was killed (SIGKILL)", "counts 0 OOM kills"}));
  const Ending ending = verdict_of(detector_, 0);
  EXPECT_EQ(ending.cause_id, "rank-killed");
  EXPECT_EQ(ending.remedy.find("memory"), std::string::npos);
}

TEST_F(Trial, ARankThatAbortsOverADeadPeerIsNotBlamed) {
  hear(2, rank_report::Crash{SIGABRT});
  detector_.lose(1);
  detector_.lose(2);
  detector_.lose(0);
  EXPECT_TRUE(mentions(cause(), {"rank 1 on node1 was killed"}));
}

TEST_F(Trial, RanksThatTheLauncherKillsAfterACrashAreNotBlamed) {
  hear(2, rank_report::Crash{SIGABRT});
  detector_.lose(2);
  detector_.lose(1);
  EXPECT_TRUE(mentions(cause(), {"rank 2 on node2 crashed with SIGABRT"}));
}

TEST_F(Trial, NothingAfterTheConclusionIsAFault) {
  hear(0, rank_report::Conclusion{});
  detector_.lose(0);
  pass(20, {}, {});
  EXPECT_EQ(cause(), "none");
}

// Real collectives. Both calls move 64 bytes, so only their tags keep one from being taken for the other.
TEST_F(Trial, DifferentCollectivesNeverMeetAndBothAreShown) {
  std::array<CallRecord, 3> records;
  std::array<std::array<float, 16>, 3> data{};
  std::atomic<int> waiting = 0;
  struct Over {};
  EXPECT_THROW(run_as_ranks(3,
                            [&](Collectives& plain) {
                              const int rank = plain.rank();
                              const auto world = with_record(plain.split(std::vector{0, 1, 2}), records[rank]);
                              const Tensor tensor = host_tensor(data[rank].data(), DType::kF32, 1, 16);
                              world->wait(world->all_reduce(tensor));
                              data[rank].fill(1);
                              const Request request = rank == 2 ? world->all_gather(tensor) : world->all_reduce(tensor);
                              ++waiting;
                              if (rank != 0) return world->wait(request);
                              while (waiting < 3 || records[2].waiting_in().empty()) std::this_thread::yield();
                              std::this_thread::sleep_for(50ms);
                              EXPECT_EQ(records[2].waiting_in(), "all-gather of 64 bytes of fp32 among 3 ranks");
                              throw Over();
                            }),
               Over);
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_THAT(data[rank], ::testing::Each(1));
    beats_[rank].calls = records[rank].recent();
  }
  pass(1, {0, 1, 2, 3}, {});
  EXPECT_TRUE(mentions(cause(), {"different collectives", "call 2 on rank 0: all-reduce of 64 bytes",
                                 "call 2 on rank 2: all-gather of 64 bytes"}));
  EXPECT_FALSE(verdict_of(detector_, 0).may_pass);
}

TEST(Vitals, AutoLearnsFromUpdatesButStaysPatientWithDisks) {
  Vitals vitals(std::nullopt);
  vitals.now(Activity::kUpdating);
  EXPECT_EQ(vitals.heartbeat().stall_limit, 300);
  vitals.learn_from_update(0.5);
  EXPECT_EQ(vitals.heartbeat().stall_limit, 30);
  vitals.learn_from_update(8);
  EXPECT_EQ(vitals.heartbeat().stall_limit, 80);
  vitals.now(Activity::kSaving);
  EXPECT_EQ(vitals.heartbeat().stall_limit, 300);
  EXPECT_EQ(vitals.heartbeat().silence_limit, 80);
}

TEST(Control, StrangersAndGarbageChangeNothing) {
  WatchdogServer server(1, control::Server::Reach::kThisHost, std::nullopt);
  const control::Endpoint& endpoint = server.listener().endpoint();
  EXPECT_EQ(endpoint.addresses, std::vector<std::string>{"127.0.0.1"});
  const std::string hello = encode(rank_report::Hello{}) + "\n";
  const std::string fault = encode(rank_report::Fault{{ExitStatus::kFault, "", "a true fault", "none"}}) + "\n";

  std::vector<control::Link> strangers;
  for (int i = 0; i < 300; ++i) {
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(endpoint.port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int socket = strangers.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).descriptor();
    ASSERT_EQ(::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    const std::string words = std::array{hello + fault,
                                         std::string(32, 'f') + "\n" + hello + fault,
                                         endpoint.secret.substr(0, 31),
                                         std::string(100'000, '\0'),
                                         std::string("GET / HTTP/1.1\r\n\r\n"),
                                         std::string()}[i % 6];
    ::send(socket, words.data(), words.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (i % 20 == 19) {
      EXPECT_FALSE(server.poll());
    }
  }
  for (control::Link& stranger : strangers) EXPECT_TRUE(stranger.receive().empty());
  EXPECT_FALSE(server.detector().rank_states()[0].hello);

  std::thread rank([&] { control::dial(endpoint).send("not JSON\n" + hello + "{\"beat\":7}\n" + fault); });
  std::optional<Ending> verdict;
  while (!verdict) verdict = server.poll();
  rank.join();
  EXPECT_EQ(verdict->cause, "a true fault");
}

TEST(Stragglers, OnlyARankThatStaysSlowIsNamed) {
  const auto named = [](int ranks_per_stage, const std::function<Stragglers::Work(int update)>& third) {
    Stragglers stragglers(4, ranks_per_stage);
    std::vector<int> ranks;
    for (int update = 0; update < 100; ++update) {
      const Stragglers::Work usual{1, 0.4, 100};
      for (const auto& slow : stragglers.add(std::array{usual, usual, third(update), usual}))
        ranks.push_back(slow.rank);
    }
    return ranks;
  };
  using Work = Stragglers::Work;
  EXPECT_EQ(named(4, [](int) { return Work{1, 0.95, 100}; }), std::vector{2});
  EXPECT_EQ(named(1, [](int) { return Work{1, 0.95, 100}; }), std::vector{2});
  EXPECT_TRUE(named(4, [](int update) { return Work{1, update % 4 == 0 ? 0.4 : 0.95, 100}; }).empty());
  EXPECT_TRUE(named(4, [](int) { return Work{1, 0.95, 240}; }).empty()) << "it was given more";
  EXPECT_TRUE(named(4, [](int) { return Work{1, 0.3, 5}; }).empty()) << "it was given less";
}

TEST(TimeLimit, SqueuesFormsAreRead) {
  EXPECT_EQ(parse_time_left("3:04"), 184);
  EXPECT_EQ(parse_time_left("1-02:03:04"), 93'784);
  for (const char* text : {"UNLIMITED", "INVALID", "", "1:2:3:4:5", "-1"}) EXPECT_FALSE(parse_time_left(text)) << text;
}

// A crashing rank's last words can overtake the vote that it has already cast, and the others then halt outside any
// call.
TEST(Vitals, AHaltedRankIsWaiting) {
  Vitals vitals(std::nullopt);
  vitals.now(Activity::kReporting);
  EXPECT_EQ(vitals.heartbeat().waiting_in, "");
  vitals.halt_in("vote of all ranks");
  EXPECT_EQ(vitals.heartbeat().waiting_in, "vote of all ranks");
}

}  // namespace
}  // namespace trireme::test
