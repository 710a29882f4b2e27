#include "supervise/hosted_server.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <vector>

#include "comm/launcher.h"
#include "supervise/watchdog_server.h"

namespace trireme {
namespace {

bool all_are_gone(const WatchdogServer& server) {
  return std::ranges::all_of(server.detector().rank_states(),
                             [](const RankState& state) { return state.lost || !state.hello; });
}

// Until the run has ended, one way or another.
void serve(WatchdogServer& server, const ShowEnding& show, const std::atomic<bool>& stopping) {
  for (int rounds_alone = 0; !stopping && !server.detector().conclusion() && rounds_alone < 20;) {
    if (const std::optional<Ending> verdict = server.poll()) {
      server.record(*verdict);
      show_briefly(show, *verdict);
      return server.dismiss(*verdict);
    }
    if (const std::optional<Ending> words = server.take_acknowledgement()) show_briefly(show, *words);
    // A deputy that was not needed may never hear how the run ended.
    rounds_alone = all_are_gone(server) ? rounds_alone + 1 : 0;
  }
}

// The launcher learns of a rank's death from its sockets, so the new process must not hold them.
void close_all_but(int kept) {
  std::vector<int> open;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd"))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : open) {
    if (descriptor > STDERR_FILENO && descriptor != kept) ::close(descriptor);
  }
}

}  // namespace

void run_briefly(std::function<void()> action) {
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  std::thread([is_done, own_action = std::move(action)] {
    own_action();
    *is_done = true;
  }).detach();
  for (int i = 0; i < 1000 && !*is_done; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void show_briefly(const ShowEnding& show, const Ending& ending) {
  run_briefly([=] { show(ending); });
}

HostedServer::HostedServer(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show) {
  if (ranks > 1 && detect_launcher().value_or(Launcher()).name == "mpiexec") {
    start_process(ranks, reach, own_rank, show);
    return;
  }
  server_ = std::make_unique<WatchdogServer>(ranks, reach, own_rank);
  endpoint_ = server_->listener().endpoint().text();
  link_.emplace(server_->listener().connect_directly());
  thread_ = std::thread([this, show] { serve(*server_, show, stopping_); });
}

void HostedServer::start_process(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show) {
  auto ends = control::Link::pair();
  process_ = ::fork();
  if (process_ < 0) throw RunError("", "cannot start a process", "check `ulimit -u` and the free memory");
  if (process_ == 0) {
    try {
      ::setsid();
      ::prctl(PR_SET_NAME, "trireme-watch");
      close_all_but(ends.second.descriptor());
      WatchdogServer server(ranks, reach, own_rank, /*outlives_its_rank=*/true);
      ends.second.send(server.listener().endpoint().text());
      server.listener().admit(std::move(ends.second));
      serve(server, show, stopping_);
      // A rank that has not yet heard of the conclusion would take a closed socket for a fault.
      while (server.detector().conclusion() && !all_are_gone(server)) server.poll();
    } catch (const std::exception& exception) {
      show(ending_of(exception, own_rank));
    }
    ::_exit(0);
  }

  { const control::Link theirs = std::move(ends.second); }
  control::Link& link = link_.emplace(std::move(ends.first));
  while (endpoint_.empty()) {
    control::wait_for_input({link.descriptor()}, 100);
    const std::vector<std::string> lines = link.receive();
    if (!lines.empty()) endpoint_ = lines.front();
    if (!link.is_open()) throw RunError("", "the watchdog's process has ended", "see its message above");
  }
}

HostedServer::~HostedServer() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

}  // namespace trireme
