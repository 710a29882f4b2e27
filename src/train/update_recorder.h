#pragma once

#include <chrono>
#include <span>

#include "train/engine.h"
#include "train/gpu_monitor.h"
#include "train/monitors.h"
#include "train/observer.h"
#include "train/run_folder.h"

namespace trireme {

// Tells of each update: in the folder's metrics, in the rank's log, and to the observer.
class UpdateRecorder {
 public:
  struct Update {
    std::span<const Sample> batch;
    double learning_rate = 0;
    UpdateResult result;
    double seconds = 0;
    Clock before;
    Clock after;
    std::span<const Metric> metrics;  // of an objective that has more to tell than its loss
  };

  // `updates` are those of the whole run. Only rank 0 has a `folder`.
  UpdateRecorder(const Job& job, int64_t updates, Engine& engine, RunFolder* folder, const Observer& observer);

  void record(const Update& update);

 private:
  bool is_due_in_print(const Update& update);

  Duration print_every_;
  int64_t updates_;
  RunFolder* folder_;
  const Observer& observer_;
  Monitors monitors_;
  GpuMonitor gpu_monitor_;
  std::chrono::steady_clock::time_point last_print_ = std::chrono::steady_clock::now();
};

}  // namespace trireme
