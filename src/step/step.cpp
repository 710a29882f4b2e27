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
      sums_(kTotals + settings_.architecture.depth() * settings_.architecture.experts()),
      totals_(memory.device.take(Use::kWorkspace, DType::kF64, 1, std::ssize(sums_))) {}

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
  passes_.forward_and_backward(loss_totals(), {.target_share = 1.0F / static_cast<float>(targets),
                                               .sample_share = 1.0F / static_cast<float>(batch.size()),
                                               .dropout = RandomStream(settings_.seed, "dropout").fork(number),
                                               .balancing_loss = totals_.col_range(op::CrossEntropy::kTotals, 1),
                                               .expert_loads = expert_loads()});
  const Totals totals = sum_over_ranks(state_.finish_gradients());

  const double norm = std::sqrt(totals.gradient_squares);
  UpdateResult result{.outcome = std::isfinite(totals.loss) && std::isfinite(norm) ? kApplied : kNotFinite,
                      .score = {totals.loss, std::llround(totals.correct), targets},
                      .gradient_norm = norm};
  if (const Tensor loads = expert_loads())
    result.expert_load = summarise_expert_load(std::span(sums_).subspan(kTotals), loads.cols);
  if (settings_.architecture.balancing_weight > 0) result.balancing_loss = totals.balancing_loss;
  if (result.outcome == kApplied)
    state_.apply(OptimizerStep(settings_.optimizer, ++steps_taken_, learning_rate, norm), dither.fork("optimizer"));
  return result;
}

Score Step::evaluate(std::span<const Sample> batch) {
  passes_.pack(batch);
  device_.run(op::Zero{totals_});
  passes_.score(loss_totals());
  const Totals totals = sum_over_ranks(0);
  return {totals.loss, std::llround(totals.correct), targets_in(batch)};
}

Tensor Step::expert_loads() const {
  const int64_t blocks = settings_.architecture.depth();
  return totals_.cols > kTotals ? totals_.view(blocks, (totals_.cols - kTotals) / blocks, kTotals) : Tensor{};
}

Step::Totals Step::sum_over_ranks(double gradient_squares) {
  // The ranks of a tensor group all worked out the same losses.
  if (mesh_.here().tensor != 0) device_.run(op::Zero{totals_.col_range(0, kTotals)});
  device_.upload(totals_.col_range(kTotals - 1, 1), &gradient_squares);
  mesh_.world().wait(mesh_.world().all_reduce(totals_));
  device_.download(sums_.data(), totals_);
  return {sums_[0], sums_[1], sums_[2], sums_[3]};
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
