#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "comm/call_record.h"
#include "comm/control/link.h"
#include "supervise/hosted_server.h"
#include "supervise/reports.h"
#include "supervise/vitals.h"

namespace trireme {

// Names the Control server of the supervisor that started this rank.
inline constexpr const char* kSupervisorVariable = "TRIREME_SUPERVISOR";

// A rank's part in noticing faults: a thread that reports its Vitals to the servers, and ends the process on their
// verdict, whatever the main thread is stuck in. The thread takes no lock that is held during I/O.
class Watchdog {
 public:
  using Show = ShowEnding;

  // Joins the supervisor, if there is one. `show` is called on another thread, and must not wait for the main one.
  Watchdog(std::optional<double> stall_timeout, Show show);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // All ranks call it once they can talk. Without a supervisor, this sets up the servers.
  void connect(Collectives& world, const std::vector<std::string>& hosts);

  Vitals& vitals() { return vitals_; }
  bool is_supervised() const { return supervised_; }
  // Does not return if some rank is known to have failed: the verdict is on its way.
  // The verdict then says that it was waiting in `place`, as in "vote of all ranks".
  void halt_if_doomed(const char* place);

  // Until this is called, a request to stop ends the run at once, since there is nothing to save.
  void leave_stopping_to_the_loop() { loop_stops_ = true; }
  // The output folder is this run's, and these are the RunStatus's details now. An empty path takes that back.
  void publish(const fs::path& output, std::string details, bool is_claimed = true);

  // All ranks know that the run has ended so, and rank 0 has said so. What remains gets a time limit.
  void conclude(const Ending& ending);
  // For a failure that the other ranks know nothing of.
  [[noreturn]] void fail(const Ending& ending);
  // The same, from another thread and once connected. It returns, and the verdict follows.
  void report_fault(const Ending& ending);
  // Before the watchdog ends the process, it halts the main thread and gives `action` a moment. Empty for none.
  void before_exit(std::function<void()> action);

 private:
  void add_server(control::Link link);
  void run();
  void hear_servers(double seconds);
  void send_reports();
  void keep_deadlines(double seconds);
  void send(const Report& report);
  [[noreturn]] void obey(const Order& order);
  [[noreturn]] void give_own_verdict(const Ending& ending);
  [[noreturn]] void exit_with(ExitStatus status);

  Vitals vitals_;
  Show show_;
  bool supervised_ = false;
  int rank_ = 0;
  int ranks_ = 1;
  std::atomic<bool> doomed_ = false;
  std::atomic<bool> loop_stops_ = false;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;  // for all below but the threads
  std::vector<control::Link> servers_;
  std::pair<control::Link, control::Link> doorbell_ = control::Link::pair();
  bool connected_ = false;
  std::optional<rank_report::Folder> folder_;
  bool folder_is_sent_ = false;
  std::optional<Ending> own_fault_;
  std::optional<Ending> conclusion_;
  std::function<void()> before_exit_;
  double unheard_for_ = 0;
  double doomed_for_ = 0;
  double concluded_for_ = 0;

  std::optional<HostedServer> server_;
  std::thread thread_;
};

}  // namespace trireme
