#include "supervise/vitals.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/pulse.h"
#include "supervise/signals.h"

namespace trireme {

Vitals::Vitals(std::optional<double> stall_timeout) : timeout_(stall_timeout) {
  ::pthread_getcpuclockid(::pthread_self(), &main_thread_);
}

void Vitals::now(Activity activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = activity;
  pulse::beat();
}

void Vitals::set_updates_done(int64_t updates) {
  const std::scoped_lock lock(mutex_);
  updates_ = updates;
}

void Vitals::learn_from_update(double seconds) {
  constexpr double kKept = 0.99;
  const std::scoped_lock lock(mutex_);
  slowest_update_ = std::max(seconds, kKept * slowest_update_.value_or(0));
}

double Vitals::learned_limit() const {
  return timeout_.value_or(slowest_update_ ? std::max(30.0, 10 * *slowest_update_) : kFirstTimeout);
}

double Vitals::silence_limit() const {
  const std::scoped_lock lock(mutex_);
  return learned_limit();
}

bool Vitals::has_used_the_processor() {
  timespec time{};
  ::clock_gettime(main_thread_, &time);
  const double seconds = static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  return seconds - std::exchange(processor_seconds_, seconds) > 0.002;
}

rank_report::Heartbeat Vitals::heartbeat() {
  constexpr std::array kTexts = {
      "starting up",          "connecting the GPUs", "reading its inputs",  "loading the weights", "",
      "writing its progress", "evaluating",          "saving a checkpoint", "writing the model"};
  const std::scoped_lock lock(mutex_);
  const bool is_in_rendezvous = activity_ == Activity::kStarting || activity_ == Activity::kConnecting;
  rank_report::Heartbeat beat{.updates = updates_,
                              .activity = kTexts[static_cast<size_t>(activity_)],
                              .waiting_in = is_in_rendezvous ? "rendezvous of all ranks" : calls_.waiting_in(),
                              .silence_limit = learned_limit(),
                              .stall_limit = learned_limit(),
                              .signal = signals::request_to_stop(),
                              .resident_bytes = resident_bytes(),
                              .oom_kills = oom_kills()};
  if (const char* place = halted_in_) beat.waiting_in = place;

  // In a step, a busy processor proves nothing, since waiting for a device spins. Elsewhere it is work.
  const bool in_a_step = activity_ == Activity::kUpdating || activity_ == Activity::kEvaluating;
  if (has_used_the_processor() && !in_a_step && beat.waiting_in.empty()) pulse::beat();
  // MPI and NCCL show no progress as they start.
  if (beat.stall_limit > 0 && (is_in_rendezvous || (!in_a_step && !timeout_)))
    beat.stall_limit = std::max(beat.stall_limit, kFirstTimeout);

  beat.pulse = pulse::beats;
  beats_unmoved_ =
      std::exchange(last_pulse_, beat.pulse) == beat.pulse && !beat.waiting_in.empty() ? beats_unmoved_ + 1 : 0;
  if (beats_unmoved_ == 3) beat.calls = calls_.recent();
  return beat;
}

Ending stopped_before_training(int signal) {
  return {ExitStatus::kStopped, cause::kSignal,
          fmt::format("stopped by {} before any update, with nothing to save", signal_name(signal)),
          "run the same command again"};
}

Ending interrupted_twice() {
  return {ExitStatus::kFault, cause::kSignal, "stopped by a second SIGINT, without saving", kResumesFromCheckpoint};
}

}  // namespace trireme
