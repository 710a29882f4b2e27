// A rank's way out, once the run has ended.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "supervise/watchdog.h"

namespace trireme::test {
namespace {

// No server watches a run that has ended, and a launcher waits for its last rank for ever.
TEST(Leaving, ARankThatFreezesAfterTheEndWakesAndLeaves) {
  const pid_t rank = ::fork();
  ASSERT_GE(rank, 0);
  if (rank == 0) {
    Watchdog(1.0, [](const Ending&) {}).conclude({});
    ::raise(SIGSTOP);
    ::_exit(0);
  }
  int status = 0;
  pid_t ended = 0;
  for (int i = 0; i < 2000 && (ended = ::waitpid(rank, &status, WNOHANG)) == 0; ++i) ::usleep(10'000);
  if (ended == 0) ::kill(rank, SIGKILL);
  EXPECT_EQ(ended, rank);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace trireme::test
