// Ranks, as threads, meet on loopback. tests/cli/ranks_test.cpp has real processes and launchers.

#include "comm/control/rendezvous_client.h"

#include <gmock/gmock.h>

#include <list>
#include <numeric>
#include <thread>

#include "base/affinity.h"
#include "comm/control/rendezvous_file.h"
#include "comm/gpu_choice.h"
#include "comm/message_collectives.h"
#include "comm/tcp/tcp_transport.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

using control::ClientOptions;
using control::Rendezvous;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Strings = std::vector<std::string>;

class RendezvousTest : public ::testing::Test {
 protected:
  // What went wrong for each attendee.
  Strings attend(
      const std::vector<ClientOptions>& attendees,
      const std::function<void(Collectives&)>& body = [](Collectives& world) { world.exchange("hello"); }) const {
    Strings failures(attendees.size());
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < attendees.size(); ++i) {
      threads.emplace_back([&, i] {
        try {
          TcpTransport transport(attendees[i].rank, control::connect_ranks(rendezvous_, attendees[i]));
          body(*make_message_collectives(transport));
        } catch (const Error& error) {
          failures[i] = error.what() + ("; " + error.remedy());
        }
      });
    }
    threads.clear();
    return failures;
  }

  TempFolder folder_;
  Rendezvous rendezvous_{.launch = "job 7", .folders = {folder_ / "absent", folder_.path()}};
};

// The messages are larger than a socket's buffers, and are received in another order than they are sent.
TEST_F(RendezvousTest, RanksFindEachOtherAndMoveData) {
  const auto body = [](Collectives& world) {
    const int me = world.rank();
    std::vector<int32_t> out(3 << 20, me);
    std::vector<int32_t> in(out.size(), -1);
    std::vector<float> sum(100'001, static_cast<float>(me));
    const Request sent = world.send(host_tensor(out.data(), DType::kI32, 1, std::ssize(out)), (me + 1) % 3);
    world.wait(world.all_reduce(host_tensor(sum.data(), DType::kF32, 1, std::ssize(sum))));
    world.wait(world.receive(host_tensor(in.data(), DType::kI32, 1, std::ssize(in)), (me + 2) % 3));
    world.wait(sent);
    EXPECT_TRUE(sum == std::vector<float>(sum.size(), 3));
    EXPECT_TRUE(in == std::vector<int32_t>(in.size(), (me + 2) % 3));
    EXPECT_THAT(world.exchange(std::to_string(me)), ElementsAre("0", "1", "2"));
  };
  EXPECT_THAT(attend({{2, 3, 60}, {1, 3, 60}, {0, 3, 60}}, body), Each(""));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(RendezvousTest, ARankThatComesEarlyOutlastsAStaleFile) {
  const control::Endpoint stale = control::Server(control::Server::Reach::kThisHost).endpoint();
  const control::RendezvousFile left_behind(rendezvous_.folders, rendezvous_.launch, stale);
  std::jthread leader;
  const auto start_leader = [&] {
    if (!leader.joinable()) leader = std::jthread([&] { EXPECT_THAT(attend({{0, 2, 60}}), Each("")); });
  };
  EXPECT_THAT(attend({{1, 2, 60, start_leader}}), Each(""));
}

TEST_F(RendezvousTest, ItsFileIsPrivateAndForOneLaunch) {
  const control::RendezvousFile notice(rendezvous_.folders, rendezvous_.launch, {"secret", 1, {"127.0.0.1"}});
  EXPECT_EQ(rendezvous_.endpoints().size(), 1);
  EXPECT_TRUE(control::read_rendezvous_files(rendezvous_.folders, "job 8").empty());
  const fs::path file = fs::directory_iterator(folder_.path())->path();
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(file, fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(rendezvous_.endpoints().empty());
}

TEST_F(RendezvousTest, ASecretNeedsNoFolderAndAdmitsOnlyItsHolders) {
  const int port = control::Server(control::Server::Reach::kThisHost).endpoint().port;
  rendezvous_ = {.secret = "0123456789abcdef", .host = "localhost", .port = port};
  EXPECT_THAT(attend({{0, 2, 60}, {1, 2, 60}}), Each(""));

  const std::jthread leader([&] { EXPECT_THAT(attend({{0, 2, 1}}), Each(HasSubstr("rank 1 of 2 has not joined"))); });
  const Rendezvous other{.secret = "fedcba9876543210", .host = "127.0.0.1", .port = port};
  EXPECT_TRUE(fails(ExitStatus::kFault,
                    [&] {
                      control::connect_ranks(other, {1, 2, 0.3});
                    },
                    {"the same TRIREME_SECRET"}));
}

TEST_F(RendezvousTest, WhoeverIsMissingOrTooManyIsNamed) {
  EXPECT_THAT(attend({{0, 4, 1}, {2, 4, 1}}), Contains(HasSubstr("3 of 4 have not joined the rendezvous")));
  EXPECT_THAT(attend({{1, 2, 0.05}}), Each(AllOf(HasSubstr("rank 1 has not found rank 0"), HasSubstr("job 7"),
                                                 HasSubstr(folder_.path().string()))));
  EXPECT_THAT(attend({{0, 3, 60}, {1, 3, 60}, {1, 3, 60}}), Each(HasSubstr("two processes came as rank 1")));
  EXPECT_THAT(attend({{0, 2, 60}, {1, 3, 60}}), Each(HasSubstr("rank 1 of 3, but rank 0 is one of 2")));
  rendezvous_.folders.pop_back();
  EXPECT_THAT(attend({{0, 2, 60}}), Each(HasSubstr("rank 0 cannot leave its address in")));
}

TEST_F(RendezvousTest, APeerThatLeavesIsAnErrorAndNoHang) {
  const auto body = [](Collectives& world) {
    if (world.rank() == 0) world.exchange("");
  };
  EXPECT_THAT(attend({{0, 2, 60}, {1, 2, 60}}, body), ElementsAre(HasSubstr("TCP: the connection to rank 1"), ""));
}

// Sets the variables for as long as the result lives.
std::list<ScopedVariable> with(std::initializer_list<std::pair<const char*, const char*>> variables) {
  std::list<ScopedVariable> scoped;
  for (const auto& [name, value] : variables) scoped.emplace_back(name, value);
  return scoped;
}

TEST(Launchers, TheInnermostCountsAndSaysWhereToMeet) {
  const TempFolder folder;
  const auto srun = with({{"SLURM_STEP_NUM_TASKS", "11"},
                          {"SLURM_PROCID", "5"},
                          {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"},
                          {"SLURM_JOB_ID", "77"},
                          {"SLURM_STEP_ID", "1"},
                          {"PMIX_RANK", "5"},
                          {"HOME", "/home/user"}});
  const Rendezvous step = control::rendezvous_for(*detect_launcher(), folder / "runs/first");
  EXPECT_EQ(step.reach, control::Server::Reach::kAnyHost);
  EXPECT_THAT(step.launch, HasSubstr("SLURM_JOB_ID=77 SLURM_STEP_ID=1"));
  EXPECT_THAT(step.folders, ElementsAre(folder.path(), "/home/user"));

  const auto torchrun = with({{"WORLD_SIZE", "16"},
                              {"RANK", "9"},
                              {"LOCAL_WORLD_SIZE", "8"},
                              {"TORCHELASTIC_RUN_ID", "none"},
                              {"MASTER_ADDR", "node1"},
                              {"MASTER_PORT", "29500"},
                              {"TRIREME_SECRET", "0123456789abcdef"}});
  const Launcher inner = *detect_launcher();
  EXPECT_EQ(std::tuple(inner.name, inner.rank, inner.ranks, inner.speaks_mpi), std::tuple("torchrun", 9, 16, false));
  const Rendezvous direct = control::rendezvous_for(inner, "");
  EXPECT_EQ(std::pair(direct.host, direct.port), std::pair(std::string("node1"), 29501));

  const auto one_host = with({{"LOCAL_WORLD_SIZE", "16"}});
  EXPECT_EQ(control::rendezvous_for(*detect_launcher(), "").reach, control::Server::Reach::kThisHost);
  const ScopedVariable weak("TRIREME_SECRET", "short");
  EXPECT_TRUE(refuses([&] { control::rendezvous_for(inner, ""); }, {"TRIREME_SECRET", "16 characters"}));
}

TEST(GpuChoice, EachRankGetsOneOfItsOwn) {
  using Ranks = std::vector<VisibleGpus>;
  // Ranks dealt to the hosts in turn; CUDA_VISIBLE_DEVICES=3,1 on the second.
  EXPECT_THAT(assign_gpus(Ranks{
                  {"a", {"a0", "a1", "a2"}}, {"b", {"b3", "b1"}}, {"a", {"a0", "a1", "a2"}}, {"b", {"b3", "b1"}}}),
              ElementsAre(0, 0, 1, 1));
  // Slurm's --gpus-per-task=1 and --gpu-bind=closest, and one rank that alone is confined.
  EXPECT_THAT(assign_gpus(Ranks{{"a", {"1"}}, {"a", {"0"}}}), ElementsAre(0, 0));
  EXPECT_THAT(assign_gpus(Ranks{{"a", {"0", "1"}}, {"a", {"2", "3"}}, {"a", {"0", "1"}}, {"a", {"2", "3"}}}),
              ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(assign_gpus(Ranks{{"a", {"0", "1"}}, {"a", {"0"}}}), ElementsAre(1, 0));

  EXPECT_TRUE(refuses(
      [] {
        assign_gpus(Ranks{{"a", {"0"}}, {"b", {"1"}}, {"b", {"1"}}});
      },
      {"ranks 1 and 2 on b see 1 GPU", "CUDA_VISIBLE_DEVICES"}));
  EXPECT_TRUE(refuses([] { assign_gpus(Ranks(3, {"a", {"0", "1"}})); }, {"ranks 0, 1 and 2 on a see 2 GPUs"}));
}

TEST(GpuChoice, ARankMovesToItsGpusNodeIfThereIsRoom) {
  const TempFolder root;
  root.write("sys/bus/pci/devices/0000:3b:00.0/local_cpulist", "4-6,12\n");
  const std::vector<int> near = processors_near("0000:3b:00.0", root.path());
  EXPECT_THAT(near, ElementsAre(4, 5, 6, 12));
  EXPECT_TRUE(processors_near("0000:00:00.0", root.path()).empty());

  std::vector<int> allowed(8);
  std::iota(allowed.begin(), allowed.end(), 0);
  EXPECT_THAT(processors_for_gpu(allowed, near, 1), ElementsAre(4, 5, 6));
  EXPECT_EQ(processors_for_gpu(allowed, near, 2), allowed);
  EXPECT_EQ(processors_for_gpu(allowed, {}, 1), allowed);
}

}  // namespace
}  // namespace trireme::test
