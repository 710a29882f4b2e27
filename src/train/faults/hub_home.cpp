#include "train/faults/hub_home.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <vector>

#include "comm/launcher.h"
#include "train/faults/hub.h"

namespace trireme {
namespace {

bool all_are_gone(const Hub& hub) {
  return std::ranges::all_of(hub.judge().witnesses(),
                             [](const Witness& witness) { return witness.lost || !witness.hello; });
}

// Until the run has ended, one way or another.
void serve(Hub& hub, const ShowEnding& show, const std::atomic<bool>& stopping) {
  for (int rounds_alone = 0; !stopping && !hub.judge().conclusion() && rounds_alone < 20;) {
    if (const std::optional<Ending> verdict = hub.attend()) {
      hub.record(*verdict);
      show_briefly(show, *verdict);
      return hub.dismiss(*verdict);
    }
    if (const std::optional<Ending> words = hub.take_acknowledgement()) show_briefly(show, *words);
    // A deputy that was not needed may never hear how the run ended.
    rounds_alone = all_are_gone(hub) ? rounds_alone + 1 : 0;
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

HubHome::HubHome(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show) {
  if (ranks > 1 && detect_launcher().value_or(Launcher()).name == "mpiexec") {
    start_process(ranks, reach, own_rank, show);
    return;
  }
  hub_ = std::make_unique<Hub>(ranks, reach, own_rank);
  invitation_ = hub_->server().invitation().text();
  link_.emplace(hub_->server().connect_directly());
  thread_ = std::thread([this, show] { serve(*hub_, show, stopping_); });
}

void HubHome::start_process(int ranks, control::Server::Reach reach, int own_rank, const ShowEnding& show) {
  auto ends = control::Link::pair();
  process_ = ::fork();
  if (process_ < 0) throw RunError("", "cannot start a process", "check `ulimit -u` and the free memory");
  if (process_ == 0) {
    try {
      ::setsid();
      ::prctl(PR_SET_NAME, "trireme-watch");
      close_all_but(ends.second.descriptor());
      Hub hub(ranks, reach, own_rank, /*outlives_its_rank=*/true);
      ends.second.send(hub.server().invitation().text());
      hub.server().admit(std::move(ends.second));
      serve(hub, show, stopping_);
      // A rank that has not yet heard of the conclusion would take a closed socket for a fault.
      while (hub.judge().conclusion() && !all_are_gone(hub)) hub.attend();
    } catch (const std::exception& exception) {
      show(ending_of(exception, own_rank));
    }
    ::_exit(0);
  }

  { const control::Link theirs = std::move(ends.second); }
  control::Link& link = link_.emplace(std::move(ends.first));
  while (invitation_.empty()) {
    control::wait_for_input({link.descriptor()}, 100);
    const std::vector<std::string> lines = link.receive();
    if (!lines.empty()) invitation_ = lines.front();
    if (!link.is_open()) throw RunError("", "the watchdog's process has ended", "see its message above");
  }
}

HubHome::~HubHome() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

}  // namespace trireme
