#pragma once

#include <map>
#include <memory>

#include "job/inputs.h"
#include "plan/resolve.h"
#include "report/profile/profiler.h"
#include "train/checkpoint/saved_weights.h"
#include "train/rank_device.h"
#include "train/ranks.h"

namespace trireme {

// What a command reads before it plans.
struct Materials {
  Materials(const Job& job, bool trains, const OnDownload& on_download);

  Inputs inputs;
  SampleSet train;  // empty unless it trains
  std::vector<NamedSamples> eval;
  Workload workload;

  // Of the config and the data, as a JobRecord has them.
  std::map<std::string, std::string> fingerprints() const;
};

// Resolves the job against what the ranks really have, and logs the outcome. Throws a SharedError if the ranks
// differ in job, config or data, or if the job cannot work or does not fit. `preferred` is taken instead if it fits.
Resolution plan_here(const Job& job, const Materials& materials, const RankDevice& on, const Ranks& ranks,
                     const std::optional<Job>& preferred = std::nullopt);

// Opens the job's starting weights and checks their headers, on all ranks, which must then have the same.
SharedWeights open_weights(const Job& job, Inputs& inputs, const Ranks& ranks);

// A rank's Step, in arenas of exactly the planned size.
class Engine {
 public:
  Engine(const Resolution& resolution, const RankDevice& on, const Ranks& ranks, bool is_profiled = false);

  // If reading fails on any rank, all throw a SharedError, after which they may load something else.
  void load(const WeightSource& weights);
  void load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken);

  Step& step() { return step_; }
  UpdateResult update(std::span<const Sample> batch, int64_t number, double learning_rate);
  const report::Profiler* profiler() const { return profiler_.get(); }
  const Device& device() const { return device_arena_.device(); }
  int64_t arena_bytes() const { return device_arena_.used().total() + host_arena_.used().total(); }

  // Every sample counts once, whatever the layout. Nothing if `goes_on`, asked before each batch, says no.
  std::optional<Score> evaluate(const SampleSet& samples, const std::function<bool(double share_done)>& goes_on);

 private:
  const Ranks& ranks_;
  std::unique_ptr<Device> beside_gpu_;  // the CPU, for what is offloaded
  std::unique_ptr<report::Profiler> profiler_;
  Arena device_arena_;
  Arena host_arena_;
  Step step_;
};

Score operator+(const Score& a, const Score& b);

}  // namespace trireme
