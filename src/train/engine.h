#pragma once

#include <memory>

#include "job/inputs.h"
#include "plan/resolve.h"
#include "train/ranks.h"

namespace trireme {

// What a command reads before it plans.
struct Materials {
  Materials(const Job& job, bool trains, const OnDownload& on_download);

  std::unique_ptr<Device> device;
  Inputs inputs;
  SampleSet train;  // empty unless it trains
  SampleSet eval;
  Workload workload;
};

// Resolves the job against what the ranks really have, and logs the outcome. Throws a SharedError if the ranks
// differ in job, config or data, or if the job cannot work or does not fit.
Resolution plan_here(const Job& job, const Materials& materials, const Ranks& ranks);

// Fetches the weights and checks their headers, on all ranks, which must then have the same.
std::unique_ptr<WeightSource> open_weights(Inputs& inputs, const Ranks& ranks);

// A rank's Step, in arenas of exactly the planned size, with its weights loaded.
class Engine {
 public:
  Engine(const Resolution& resolution, Device& device, Collectives& world, const WeightSource& weights);

  Step& step() { return step_; }
  int64_t arena_bytes() const { return device_arena_.used().total() + host_arena_.used().total(); }

  // Every sample counts once, whatever the layout.
  Score evaluate(const SampleSet& samples, const std::function<void(double share_done)>& on_progress);

 private:
  Arena device_arena_;
  Arena host_arena_;
  Step step_;
};

}  // namespace trireme
