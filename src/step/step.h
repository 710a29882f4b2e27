#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "comm/mesh.h"
#include "parallel/collect.h"
#include "parallel/training_state.h"
#include "step/decoder.h"
#include "step/expert_load.h"
#include "step/passes.h"
#include "step/score.h"

namespace trireme {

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
  // For an objective that holds a reference model.
  void load_reference(const WeightSource& source);
  // Gives any random features that are not frozen the values that they have in this epoch, which counts from 1.
  void redraw_features(int64_t epoch);

  // Updates that were applied, not skipped.
  int64_t steps_taken() const { return steps_taken_; }

  // Every rank is given the whole batch. `number` counts updates from 0.
  UpdateResult update(std::span<const Sample> batch, int64_t number, const Rates& rates);
  Score evaluate(std::span<const Sample> batch);
  // Of each target of the batch, in order, on all ranks. For DPO, and for an objective that holds a reference model.
  std::vector<float> log_probabilities(std::span<const Sample> batch, bool of_reference = false);
  // It samples from the weights in training. For settings that have `decoding`.
  Decoder& decoder() { return *decoder_; }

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

  struct Reference {
    Reference(StepSettings of_step, const RankMemory& memory, const Placement& placement);

    StepSettings settings;
    TrainingState state;
    Passes passes;
  };

  // It also brings the objective's sums and the experts' loads into `sums_`.
  Totals sum_over_ranks(double gradient_squares);
  Tensor expert_loads() const;
  Objective::Totals objective_totals(int64_t terms) const;
  Score score_of(const Totals& totals, int64_t terms) const;

  StepSettings settings_;
  Device& device_;
  Mesh mesh_;
  Placement placement_;
  TrainingState state_;
  Passes passes_;
  Collector collector_;
  std::unique_ptr<Objective> objective_;
  Tensor log_probabilities_;
  std::unique_ptr<Objective> log_probability_pass_;
  std::optional<Reference> reference_;
  std::optional<Decoder> decoder_;
  std::vector<double> sums_;  // the Totals, the objective's sums, and the experts' loads [blocks, experts]
  Tensor totals_;             // the same on the device, so that one transfer adds them all up
  int64_t steps_taken_ = 0;
};

}  // namespace trireme
