#include "supervise/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/wording.h"
#include "comm/launcher.h"
#include "supervise/awake_clock.h"
#include "supervise/run_status.h"
#include "supervise/signals.h"

namespace trireme {
namespace {

// A server needs at most this long for its verdict. With the timeout, it keeps within the promised 15 seconds.
constexpr double kSecondsForVerdict = 9;

// How long a rank may take to leave a run that has ended.
double seconds_to_leave(double silence_limit) { return std::clamp(silence_limit, 1.0, 60.0); }

// On another host than rank 0 if there is one, so that a host's failure leaves a server.
int deputy_among(const std::vector<std::string>& hosts) {
  const auto elsewhere = std::ranges::find_if(hosts, [&](const std::string& host) { return host != hosts.front(); });
  return elsewhere != hosts.end() ? static_cast<int>(elsewhere - hosts.begin()) : 1;
}

}  // namespace

Watchdog::Watchdog(std::optional<double> stall_timeout, Show show) : vitals_(stall_timeout), show_(std::move(show)) {
  if (const auto launcher = detect_launcher()) {
    rank_ = launcher->rank;
    ranks_ = launcher->ranks;
  }
  if (const auto endpoint = environment_variable(kSupervisorVariable)) {
    supervised_ = true;
    add_server(control::dial(control::Endpoint::parse(*endpoint)));
  }
  thread_ = std::thread([this] { run(); });
}

Watchdog::~Watchdog() {
  stopping_ = true;
  {
    const std::scoped_lock lock(mutex_);
    doorbell_.first.send("");
  }
  thread_.join();
  signals::send_last_words_to({});
}

void Watchdog::add_server(control::Link link) {
  const std::scoped_lock lock(mutex_);
  link.send(encode(rank_report::Hello{rank_, host_name(), ProcessId::of_self(), memory_limit(), oom_kills()}));
  link.send(encode(vitals_.heartbeat()));
  servers_.push_back(std::move(link));
  unheard_for_ = 0;
}

void Watchdog::connect(Collectives& world, const std::vector<std::string>& hosts) {
  using enum control::Server::Reach;
  if (!supervised_) {
    const int deputy = deputy_among(hosts);
    {
      const std::scoped_lock lock(mutex_);
      rank_ = world.rank();
      ranks_ = world.size();
    }
    std::string endpoint;
    if (rank_ == 0 || rank_ == deputy) {
      const auto reach = ranks_ == 1 ? kThisProcess : (hosts[deputy] == hosts[0] ? kThisHost : kAnyHost);
      server_.emplace(ranks_, reach, rank_, show_);
      endpoint = server_->endpoint();
      add_server(server_->take_link());
    }
    const std::vector<std::string> endpoints = world.exchange(endpoint);
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank != rank_ && !endpoints[rank].empty())
        add_server(control::dial(control::Endpoint::parse(endpoints[rank])));
    }
  }
  const std::scoped_lock lock(mutex_);
  std::vector<int> sockets;
  for (const control::Link& server : servers_) sockets.push_back(server.descriptor());
  signals::send_last_words_to(sockets);  // only now, since MPI installs handlers as it starts
  connected_ = true;
}

void Watchdog::publish(const fs::path& output, std::string details, bool is_claimed) {
  const std::scoped_lock lock(mutex_);
  if (folder_ && folder_->path.empty()) return;  // taken back for good
  const bool is_first = !folder_ || !folder_->is_claimed;
  folder_ = {output.string(), std::move(details), is_claimed};
  folder_is_sent_ = false;
  if (is_first) send_reports();
}

void Watchdog::conclude(const Ending& ending) {
  // No server watches from here on, and a launcher would wait for a frozen rank for ever.
  signals::wake_after(static_cast<int>(seconds_to_leave(vitals_.silence_limit())));
  const std::scoped_lock lock(mutex_);
  conclusion_ = ending;
  if (rank_ == 0) send(rank_report::Conclusion{ending});
}

void Watchdog::fail(const Ending& ending) {
  report_fault(ending);
  for (;;) ::pause();
}

void Watchdog::report_fault(const Ending& ending) {
  const std::scoped_lock lock(mutex_);
  if (!connected_ && !supervised_) give_own_verdict(ending);
  own_fault_ = ending;
  doomed_ = true;
  send_reports();
  send(rank_report::Fault{ending});
}

void Watchdog::before_exit(std::function<void()> action) {
  const std::scoped_lock lock(mutex_);
  before_exit_ = std::move(action);
}

void Watchdog::halt_if_doomed(const char* place) {
  if (!doomed_) return;
  vitals_.halt_in(place);
  for (;;) ::pause();
}

void Watchdog::run() {
  AwakeClock clock;
  double unsent_for = 0;
  for (std::unique_lock lock(mutex_); !stopping_;) {
    // Ten beats a second, and fewer where so many would keep a server busy.
    const double interval = std::clamp(ranks_ * 0.001, 0.1, 1.0);
    std::vector<int> descriptors = {doorbell_.second.descriptor()};
    for (const control::Link& server : servers_) {
      if (server.is_open()) descriptors.push_back(server.descriptor());
    }
    lock.unlock();
    control::wait_for_input(descriptors, 100);
    lock.lock();

    const double seconds = clock.lap();
    hear_servers(seconds);
    if ((unsent_for += seconds) > 0.9 * interval || doomed_) {
      unsent_for = 0;
      send_reports();
    }
    keep_deadlines(seconds);
  }
}

void Watchdog::hear_servers(double seconds) {
  unheard_for_ += seconds;
  for (control::Link& server : servers_) {
    for (const std::string& line : server.receive()) {
      const Order order = Order::decode(line);
      if (order.verdict) obey(order);
      if (order.doomed) doomed_ = true;
      unheard_for_ = 0;
    }
  }
}

void Watchdog::send(const Report& report) {
  const std::string line = encode(report);
  for (control::Link& server : servers_) server.send(line);
}

void Watchdog::send_reports() {
  std::string lines = encode(vitals_.heartbeat());
  if (rank_ == 0 && folder_ && !std::exchange(folder_is_sent_, true)) lines += "\n" + encode(*folder_);
  for (control::Link& server : servers_) {
    if (!server.is_backed_up()) server.send(lines);
  }

  const int signal = signals::request_to_stop();
  const bool stops_now = signal != 0 && (!loop_stops_ || signals::is_insisted_on());
  if (!stops_now || !connected_ || own_fault_ || conclusion_) return;
  own_fault_ = loop_stops_ ? interrupted_twice() : stopped_before_training(signal);
  doomed_ = true;
  send(rank_report::Fault{*own_fault_});
}

// For when no server can give a verdict.
void Watchdog::keep_deadlines(double seconds) {
  const double limit = vitals_.silence_limit();
  if (conclusion_) {
    if ((concluded_for_ += seconds) > seconds_to_leave(limit) + 5) exit_with(conclusion_->status);
    return;
  }
  const auto lost = [&](const std::string& cause, const char* remedy) {
    const std::string who = fmt::format("rank {} on {} ", rank_, host_name());
    give_own_verdict(own_fault_.value_or(Ending{ExitStatus::kFault, cause::kSilent, who + cause, remedy, rank_, true}));
  };
  if (servers_.empty()) {
    if (limit > 0 && unheard_for_ > limit + kSecondsForVerdict)
      lost("has not met the other ranks after " + format_seconds(unheard_for_),
           "check the launcher with `trireme doctor`; if it is only slow, raise train.stall_timeout");
    return;
  }
  if (std::ranges::none_of(servers_, &control::Link::is_open))
    lost(supervised_ ? "lost its supervisor, which was killed" : "lost rank 0 and its deputy, which were killed",
         kResumesFromCheckpoint);
  // A supervisor that is suspended does the ranks no harm.
  if (!supervised_ && limit > 0 && unheard_for_ > limit + 5)
    lost(fmt::format("was cut off after update {}", vitals_.heartbeat().updates), "check that host's network");
  if (doomed_ && (doomed_for_ += seconds) > kSecondsForVerdict)
    lost("was told of a fault, but not of its cause", kResumesFromCheckpoint);
}

void Watchdog::obey(const Order& order) {
  for (const ProcessId& process : order.frozen) process.signal(SIGCONT);
  send(rank_report::Conclusion{*order.verdict});  // so that the other server does not take this exit for a fault
  exit_with(order.verdict->status);
}

void Watchdog::give_own_verdict(const Ending& ending) {
  if (folder_)
    record_verdict(folder_->path, ending, vitals_.heartbeat().updates, folder_->details, Standing::kIfNoOther);
  if (!supervised_ || rank_ == 0) show_briefly(show_, ending);
  exit_with(ending.status);
}

// Aborting NCCL wakes the main thread, which would take what the GPU then holds for results.
void Watchdog::exit_with(ExitStatus status) {
  if (before_exit_) {
    run_briefly([this] {
      signals::halt_main_thread();
      before_exit_();
    });
  }
  ::_exit(static_cast<int>(status));
}

}  // namespace trireme
