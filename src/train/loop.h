#pragma once

#include <chrono>

#include "optim/schedule.h"
#include "train/engine.h"
#include "train/observer.h"
#include "train/run_folder.h"

namespace trireme {

// The job's schedule, with its durations worked out in updates. A warm-up longer than the run is worth a warning.
Schedule make_schedule(const Job& job, const SampleSet& train);

// The updates and evaluations of one run, in their order.
class TrainingLoop {
 public:
  struct Parts {
    const Job& job;
    const Schedule& schedule;
    const SampleSet& train;
    const SampleSet& eval;  // may be empty
    const Ranks& ranks;
    Engine& engine;
    RunFolder* folder;  // on rank 0
    const Observer& observer;
    RunStatus& status;
  };

  explicit TrainingLoop(const Parts& parts) : parts_(parts), order_(parts.train, parts.job.order()) {}

  void run();
  // Throws if the run ended in values that were not finite. For after the export, so that nothing is lost.
  void check_ending() const;

 private:
  using Time = std::chrono::steady_clock::time_point;

  void update();
  void count_outcome(const UpdateResult& result);
  [[noreturn]] void stop(const std::string& problem, const std::string& remedy) const;
  void show_progress(const UpdateResult& result, double learning_rate, int64_t tokens, double seconds);
  bool evaluation_is_due(const Clock& before) const;
  void evaluate();

  Parts parts_;
  BatchOrder order_;
  int not_finite_in_a_row_ = 0;
  Time last_evaluation_ = std::chrono::steady_clock::now();
  // Sums in which earlier updates fade, for the speed and the time left.
  double recent_updates_ = 0;
  double recent_tokens_ = 0;
  double recent_seconds_ = 0;
};

}  // namespace trireme
