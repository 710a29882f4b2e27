#include "diagnose/doctor.h"

#include <algorithm>

#include "cli/program.h"
#include "diagnose/doctor/host_checks.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

using enum Check::State;

// Flips one bit of each all-reduce in bf16.
class FaultyGroup final : public Collectives {
 public:
  explicit FaultyGroup(Collectives& group) : group_(group) {}

  int rank() const override { return group_.rank(); }
  int size() const override { return group_.size(); }
  Request all_reduce(const Tensor& data) override {
    group_.wait(group_.all_reduce(data));
    if (data.dtype == DType::kBF16) data.on_host<BFloat16>().back().bits ^= 1;
    return {};
  }
  Request reduce_scatter(const Tensor& data) override { return group_.reduce_scatter(data); }
  Request all_gather(const Tensor& data) override { return group_.all_gather(data); }
  Request broadcast(const Tensor& data, int root) override { return group_.broadcast(data, root); }
  Request send(const Tensor& data, int to) override { return group_.send(data, to); }
  Request receive(const Tensor& data, int from) override { return group_.receive(data, from); }
  void wait(Request request) override { group_.wait(request); }
  std::unique_ptr<Collectives> split(std::span<const int> members) override { return group_.split(members); }
  std::vector<std::string> exchange(std::string_view text) override { return group_.exchange(text); }

 private:
  Collectives& group_;
};

Check found(const Examination& result, std::string_view name, Check::State state) {
  const auto check =
      std::ranges::find_if(result.checks, [&](const Check& one) { return one.name == name && one.state == state; });
  return check != result.checks.end() ? *check : Check{.finding = "there is no such check"};
}

class Doctor : public Program {
 protected:
  static Json check_in(const Outcome& outcome, std::string_view name) {
    const std::vector<Json> checks = outcome.json()["checks"].items();
    return checks.at(std::ranges::find(checks, name, [](const Json& check) { return check["name"].string(); }) -
                     checks.begin());
  }
};

TEST_F(Doctor, ChecksThisMachineAndLeavesNothing) {
  const Outcome outcome = run({"doctor"});
  EXPECT_TRUE(outcome.exited(0));
  EXPECT_TRUE(mentions(outcome.out,
                       {"processor", "cores", "memory", "/dev/shm", "disk", "MPI", "launcher", "all checks passed"}));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(Doctor, ChecksRanksOverMpi) {
  const Outcome outcome = run({"doctor", "--ranks", "2", "--json", "runs/not/there/yet"});
  ASSERT_TRUE(outcome.exited(0));
  EXPECT_TRUE(outcome.json()["passed"].boolean());
  EXPECT_EQ(outcome.json()["ranks"].integer(), 2);
  EXPECT_EQ(check_in(outcome, "collectives")["status"].string(), "ok");
  EXPECT_GT(outcome.json()["links"].items().at(0)["bytes_per_second"].number(), 0);
}

TEST_F(Doctor, FailsForAFolderThatCannotBeWritten) {
  folder_.write("file", "");
  const Outcome outcome = run({"doctor", "file/out"});
  EXPECT_TRUE(outcome.exited(4));
  EXPECT_TRUE(
      mentions(outcome.out, {"failed   disk", "Not a directory", "fix: choose another folder", "1 check failed"}));
  EXPECT_TRUE(run({"doctor", "s3://bucket/out"}).exited(2));
}

TEST_F(Doctor, MissingMpiFailsOnlyWhereRanksNeedIt) {
  const ScopedVariable module("TRIREME_MPI_MODULE", "/no/such/module.so");
  const Outcome alone = run({"doctor", "--json"});
  EXPECT_TRUE(alone.exited(0));
  EXPECT_EQ(check_in(alone, "MPI")["status"].string(), "warning");

  const ScopedVariable transport("TRIREME_TRANSPORT", "mpi");
  const Outcome several = run({"doctor", "--json", "--ranks", "2"});
  EXPECT_TRUE(several.exited(4));
  EXPECT_EQ(check_in(several, "MPI")["status"].string(), "failed");
  EXPECT_TRUE(mentions(check_in(several, "MPI")["fix"].string(), {"TRIREME_MPI_MODULE"}));
  EXPECT_EQ(check_in(several, "processor")["name"].string(), "processor");
}

TEST_F(Doctor, ReportsALauncherThatMpiCannotUse) {
  const ScopedVariable transport("TRIREME_TRANSPORT", "mpi");
  const ScopedVariable tasks("SLURM_STEP_NUM_TASKS", "4");
  const ScopedVariable task("SLURM_PROCID", "0");
  const Outcome outcome = run({"doctor", "--json"});
  EXPECT_TRUE(outcome.exited(4));
  EXPECT_EQ(check_in(outcome, "launcher")["status"].string(), "failed");
  EXPECT_TRUE(mentions(check_in(outcome, "launcher")["fix"].string(), {"--mpi=pmix"}));
}

TEST_F(Doctor, NamesTheRanksThatDifferAndMeasuresEveryPairOfHosts) {
  const Words hosts = {"a", "a", "b", "c", "d"};
  folder_.write("elsewhere/file", "");
  Examination result;
  run_as_ranks(5, [&](Collectives& world) {
    const int rank = world.rank();
    FaultyGroup faulty(world);
    const Examinee own{hosts[rank], rank == 3 ? "0.9" : "1.0", rank == 4 ? folder_ / "elsewhere" : folder_.path()};
    const Examination examination = examine(rank == 2 ? faulty : world, own);
    if (rank == 0) result = examination;
  });
  EXPECT_FALSE(result.has_passed());
  EXPECT_EQ(found(result, "collectives", kFailed).finding, "wrong data from all-reduce in bf16");
  EXPECT_EQ(found(result, "collectives", kFailed).ranks, std::vector{2});
  EXPECT_EQ(found(result, "ranks alike", kFailed).finding, "Trireme's version is 0.9, but on most ranks 1.0");
  EXPECT_EQ(found(result, "ranks alike", kFailed).ranks, std::vector{3});
  EXPECT_EQ(found(result, "shared folder", kWarning).ranks, std::vector{4});
  for (const Check& check : result.checks) EXPECT_EQ(check.fix.empty(), check.state == kOk) << check.name;

  std::string pairs;
  for (const Link& link : result.links) pairs += hosts[link.from] + hosts[link.to] + " ";
  EXPECT_EQ(pairs, "ab ac ad bc bd cd ");
}

TEST(DoctorChecks, WarnOfALinkFarSlowerThanMost) {
  const Words hosts = {"a", "b", "c"};
  std::vector<Link> links = {{0, 1, 12e9, 2e-6}, {0, 2, 11e9, 2e-6}, {1, 2, 10e9, 2e-6}};
  EXPECT_EQ(check_links(links, hosts).state, kOk);
  links[1].bytes_per_second = 1e9;
  const Check check = check_links(links, hosts);
  EXPECT_EQ(check.state, kWarning);
  EXPECT_TRUE(check.finding.starts_with("a to c: 1 GB/s and 2 us, under half the median\n")) << check.finding;
}

TEST(DoctorChecks, ReadTheHostsLimits) {
  const TempFolder root;
  root.write("proc/cpuinfo", "model name\t: Old Chip\nflags\t\t: fpu sse2 avx\n");
  EXPECT_EQ(check_processor(root.path()).state, kWarning);
  EXPECT_TRUE(mentions(check_processor(root.path()).finding, {"Old Chip", "without AVX2"}));

  root.write("proc/meminfo", "MemAvailable: 64000000 kB\n");
  root.write("proc/self/cgroup", "0::/job\n");
  root.write("sys/fs/cgroup/job/memory.max", "67108864\n");
  EXPECT_EQ(check_memory(root.path()).state, kFailed);
  EXPECT_TRUE(mentions(check_memory(root.path()).finding, {"64.0 MiB", "cgroup"}));

  EXPECT_EQ(check_shared_memory(1, root.path()).state, kWarning);
  EXPECT_EQ(check_shared_memory(2, root.path()).state, kFailed);

  const ScopedVariable threads("OMP_NUM_THREADS", "8");
  EXPECT_TRUE(mentions(check_cores({.ranks = 2, .threads = 16, .cores = 8}).fix, {"lower", "OMP_NUM_THREADS"}));
  EXPECT_TRUE(mentions(check_cores({.ranks = 1, .threads = 8, .cores = 64}).finding, {"idle"}));
  EXPECT_EQ(check_cores({.ranks = 1, .threads = 8, .cores = 8}).state, kOk);
}

}  // namespace
}  // namespace trireme::test
