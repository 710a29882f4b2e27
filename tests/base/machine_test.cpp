#include "base/machine.h"

#include <vector>

#include "base/threads.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(Machine, TheTightestCgroupAncestorCounts) {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 8000 * 1024);

  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
  root.write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 4000);
  EXPECT_EQ(available_memory(root.path()).source, "the cgroup's limit");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\nshmem 2500\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 1500);
  EXPECT_EQ(usable_cores(root.path()), 1);
}

TEST(Machine, KillsAreCountedWhereTheLimitIs) {
  const TempFolder root;
  EXPECT_EQ(memory_limit(root.path()).bytes, 0);
  EXPECT_FALSE(oom_kills(root.path()));

  root.write("proc/meminfo", "MemTotal: 9000 kB\n");
  root.write("proc/self/cgroup", "0::/job/task\n");
  root.write("sys/fs/cgroup/job/task/memory.events", "oom 0\noom_kill 0\n");
  root.write("sys/fs/cgroup/job/memory.events", "oom 7\noom_kill 2\n");
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  EXPECT_EQ(memory_limit(root.path()).bytes, 5000);
  EXPECT_EQ(oom_kills(root.path()), 2);

  root.write("proc/self/cgroup", "4:memory:/job\n");
  root.write("sys/fs/cgroup/memory/job/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
  EXPECT_EQ(memory_limit(root.path()).source, "the host's memory");
  EXPECT_EQ(oom_kills(root.path()), 3);
}

TEST(Machine, CgroupVersion1) {
  const TempFolder root;
  root.write("proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/job\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root.path()).bytes, 5000);
  EXPECT_EQ(usable_cores(root.path()), 1);
}

TEST(Machine, OmpNumThreadsIsHonouredOrRefused) {
  const ScopedVariable five("OMP_NUM_THREADS", "5");
  EXPECT_EQ(default_thread_count(), 5);
  const ScopedVariable wrong("OMP_NUM_THREADS", "all");
  EXPECT_TRUE(refuses([] { default_thread_count(); }, {"OMP_NUM_THREADS", "'all'"}));
}

TEST(Threads, EveryIndexIsVisitedOnceAndTheFirstFailureWins) {
  set_thread_count(3);
  std::vector<int> visits(1001);
  parallel_for(std::ssize(visits), 16, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) ++visits[i];
  });
  EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
  const auto throw_first = [](int64_t first, int64_t) { throw InputError("", "at " + std::to_string(first), "r"); };
  EXPECT_TRUE(refuses([&] { parallel_for(9, 1, throw_first); }, {"at 0"}));
}

}  // namespace
}  // namespace trireme::test
