#pragma once

#include <memory>

#include "plan/resolve.h"
#include "report/profile/profiler.h"
#include "supervise/ranks.h"
#include "train/rank_device.h"

namespace trireme {

// A rank's Step, in arenas of exactly the planned size.
class Engine {
 public:
  Engine(const Resolution& resolution, const RankDevice& on, const Ranks& ranks, bool is_profiled = false);

  // If reading fails on any rank, all throw a SharedError, after which they may load something else.
  void load(const WeightSource& weights);
  void load_reference(const WeightSource& weights);
  void load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken);

  Step& step() { return step_; }
  // For the profiler, all between these two is one update.
  void begin_update();
  void end_update();
  report::Profiler* profiler() { return profiler_.get(); }
  const Device& device() const { return device_arena_.device(); }
  int64_t arena_bytes() const { return device_arena_.used().total() + host_arena_.used().total(); }

 private:
  const Ranks& ranks_;
  std::unique_ptr<Device> beside_gpu_;  // the CPU, for what is offloaded
  std::unique_ptr<report::Profiler> profiler_;
  Arena device_arena_;
  Arena host_arena_;
  Step step_;
};

}  // namespace trireme
