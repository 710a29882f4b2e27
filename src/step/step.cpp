#include "step/step.h"

#include <cmath>

namespace trireme {

Step::Step(StepSettings settings, const RankMemory& memory, Collectives& world)
    : settings_(std::move(settings)),
      device_(memory.device.device()),
      mesh_(world, settings_.layout.mesh()),
      placement_(settings_.architecture, settings_.layout, mesh_),
      state_(memory, placement_, settings_.dtypes, settings_.moments(), settings_.pass().chunks_head()),
      passes_(memory.device, settings_, placement_, state_),
      collector_(memory.device, placement_),
      totals_(memory.device.take(Use::kWorkspace, DType::kF64, 1, sizeof(Totals) / sizeof(double))) {}

void Step::load(const WeightSource& source) {
  synchronize();
  state_.load(Kept::kWeights, source);
  passes_.prepare();
  steps_taken_ = 0;
}

void Step::load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken) {
  state_.load(Kept::kMean, mean);
  state_.load(Kept::kVariance, variance);
  steps_taken_ = steps_taken;
}

UpdateResult Step::update(std::span<const Sample> batch, int64_t number, double learning_rate) {
  using enum UpdateResult::Outcome;
  const int64_t targets = targets_in(batch);
  if (targets == 0) return {.outcome = kNoTargets};

  const RandomStream dither = RandomStream(settings_.seed, "rounding").fork(number);
  passes_.pack(batch);
  state_.begin_update(passes_.microbatches(), dither.fork("gradients"));
  device_.run(op::Zero{totals_});
  // The loss is the mean over all targets of the update, so every microbatch on every rank has the same scale.
  passes_.forward_and_backward(loss_totals(), 1.0F / static_cast<float>(targets),
                               RandomStream(settings_.seed, "dropout").fork(number));
  const Totals totals = sum_over_ranks(state_.finish_gradients());

  const Score score{totals.loss, std::llround(totals.correct), targets};
  const double norm = std::sqrt(totals.gradient_squares);
  if (!std::isfinite(totals.loss) || !std::isfinite(norm)) return {kNotFinite, score, norm};
  state_.apply(OptimizerStep(settings_.optimizer, ++steps_taken_, learning_rate, norm), dither.fork("optimizer"));
  return {kApplied, score, norm};
}

Score Step::evaluate(std::span<const Sample> batch) {
  passes_.pack(batch);
  device_.run(op::Zero{totals_});
  passes_.score(loss_totals());
  const Totals totals = sum_over_ranks(0);
  return {totals.loss, std::llround(totals.correct), targets_in(batch)};
}

Step::Totals Step::sum_over_ranks(double gradient_squares) {
  if (mesh_.here().tensor != 0) device_.run(op::Zero{totals_});  // its group all worked out the same loss
  device_.upload(totals_.col_range(op::CrossEntropy::kTotals, 1), &gradient_squares);
  mesh_.world().wait(mesh_.world().all_reduce(totals_));
  Totals totals;
  device_.download(&totals, totals_);
  return totals;
}

void Step::collect_weights(const Collector::Sink& sink) {
  synchronize();
  collector_.collect([&](int unit) { return state_.master(unit); }, sink, /*trained_only=*/false);
}

void Step::collect_rows(const Parameter& parameter, int64_t first_row, std::span<float> rows) {
  synchronize();
  collector_.collect_rows(parameter, first_row, rows, [&](int unit) { return state_.master(unit); });
}

void Step::collect_gradients(const Collector::Sink& sink) {
  synchronize();
  collector_.collect([&](int unit) { return state_.gradient(unit); }, sink, /*trained_only=*/true);
}

}  // namespace trireme
