#pragma once

#include <atomic>
#include <ctime>
#include <mutex>
#include <optional>

#include "comm/call_record.h"
#include "supervise/reports.h"

namespace trireme {

enum class Activity {
  kStarting,
  kConnecting,
  kReading,
  kLoading,
  kUpdating,
  kReporting,
  kEvaluating,
  kSaving,
  kExporting
};

// What a rank is doing and how patient to be with it. Its main thread writes this, and its watchdog reads it.
class Vitals {
 public:
  // `auto` begins with this many seconds, and keeps them for all that waits on a disk or a download.
  static constexpr double kFirstTimeout = 300;

  // On the main thread. The timeout is none for `auto`, and 0 for no limit.
  explicit Vitals(std::optional<double> stall_timeout);

  CallRecord& calls() { return calls_; }

  void now(Activity activity);
  void halt_in(const char* place) { halted_in_ = place; }
  void set_updates_done(int64_t updates);
  // For `auto`: ten times the slowest recent update, and at least 30 seconds.
  void learn_from_update(double seconds);

  double silence_limit() const;
  rank_report::Heartbeat heartbeat();

 private:
  double learned_limit() const;
  bool has_used_the_processor();

  CallRecord calls_;
  const std::optional<double> timeout_;
  clockid_t main_thread_{};

  mutable std::mutex mutex_;
  std::atomic<const char*> halted_in_ = nullptr;
  Activity activity_ = Activity::kStarting;
  int64_t updates_ = 0;
  std::optional<double> slowest_update_;
  double processor_seconds_ = 0;
  uint64_t last_pulse_ = 0;
  int beats_unmoved_ = 0;
};

// The endings of a run that is asked to stop and does not save.
Ending stopped_before_training(int signal);
Ending interrupted_twice();

}  // namespace trireme
