#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "comm/mesh.h"
#include "parallel/collect.h"
#include "parallel/training_state.h"
#include "step/expert_load.h"
#include "step/passes.h"

namespace trireme {

// Sums over the targets of a batch, on all ranks.
struct Score {
  double loss_sum = 0;
  int64_t correct = 0;
  int64_t targets = 0;

  double loss() const { return loss_sum / static_cast<double>(targets); }
  double perplexity() const { return std::exp(loss()); }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(targets); }

  void operator+=(const Score& more) {
    loss_sum += more.loss_sum;
    correct += more.correct;
    targets += more.targets;
  }
};

struct UpdateResult {
  // Unless it is kApplied, the weights and the optimizer's state are as before. All ranks agree on it.
  enum class Outcome { kApplied, kNoTargets, kNotFinite };

  Outcome outcome = Outcome::kApplied;
  Score score;
  double gradient_norm = 0;  // before clipping
  std::optional<ExpertLoad> expert_load;
  std::optional<double> balancing_loss;  // the samples' mean, before its weight; it is not part of the score
};

// One rank's part in an update or an evaluation pass. It takes all its memory when it is made, touches no file,
// and does the same on the trace back ends, which is how `plan` knows what a run will do.
class Step {
 public:
  Step(StepSettings settings, const RankMemory& memory, Collectives& world);

  // All ranks call these, as often as they like. After `load` alone, the optimizer starts afresh.
  void load(const WeightSource& source);
  void load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken);
  // Updates that were applied, not skipped.
  int64_t steps_taken() const { return steps_taken_; }

  // Every rank is given the whole batch. `number` counts updates from 0.
  UpdateResult update(std::span<const Sample> batch, int64_t number, double learning_rate);
  Score evaluate(std::span<const Sample> batch);

  // See Collector. After any of these, no transfer is in flight.
  void collect_rows(const Parameter& parameter, int64_t first_row, std::span<float> rows);
  void collect_weights(const Collector::Sink& sink);
  void collect_gradients(const Collector::Sink& sink);
  // Ends the transfers that an update leaves running. All ranks call it before they let go of the step.
  void synchronize() { state_.synchronize(); }

  const StepSettings& settings() const { return settings_; }
  const Placement& placement() const { return placement_; }
  const TrainingState& state() const { return state_; }
  const Passes& passes() const { return passes_; }
  const Collector& collector() const { return collector_; }

 private:
  struct Totals {
    double loss = 0;
    double correct = 0;
    double balancing_loss = 0;
    double gradient_squares = 0;
  };
  static constexpr int64_t kTotals = sizeof(Totals) / sizeof(double);

  // It also brings the experts' loads into `sums_`.
  Totals sum_over_ranks(double gradient_squares);
  Tensor expert_loads() const;
  Tensor loss_totals() const { return totals_.col_range(0, op::CrossEntropy::kTotals); }

  StepSettings settings_;
  Device& device_;
  Mesh mesh_;
  Placement placement_;
  TrainingState state_;
  Passes passes_;
  Collector collector_;
  std::vector<double> sums_;  // the Totals, and then the experts' loads [blocks, experts]
  Tensor totals_;             // the same on the device, so that one transfer adds them all up
  int64_t steps_taken_ = 0;
};

}  // namespace trireme
