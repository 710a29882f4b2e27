#include "step/step.h"

#include <algorithm>
#include <cmath>

namespace trireme {

Step::Step(StepSettings settings, const RankMemory& memory, Collectives& world)
    : settings_(std::move(settings)),
      device_(memory.device.device()),
      mesh_(world, settings_.layout.mesh()),
      placement_(settings_.architecture, settings_.layout, mesh_),
      state_(memory, placement_, settings_.dtypes, settings_.moments(), settings_.pass().chunks_head()),
      passes_(memory, settings_, placement_, state_),
      collector_(memory.device, placement_),
      objective_(make_objective(memory.device, settings_)),
      sums_(kTotals + objective_->sum_count() + settings_.architecture.depth() * settings_.architecture.experts()),
      totals_(memory.device.take(Use::kWorkspace, DType::kF64, 1, std::ssize(sums_))) {
  if (settings_.objective.holds_reference() && settings_.trains) reference_.emplace(settings_, memory, placement_);
  if (reference_ || settings_.objective.name == ObjectiveSettings::Name::kDpo) {
    log_probabilities_ =
        memory.device.take(Use::kWorkspace, DType::kF32, settings_.batch.samples * settings_.batch.longest_sample, 1);
    log_probability_pass_ = make_log_probabilities(memory.device, settings_, log_probabilities_);
  }
  if (settings_.decoding.texts > 0)
    decoder_.emplace(memory.device, settings_.architecture, placement_, state_, settings_.dtypes.compute,
                     settings_.decoding);
}

Step::Reference::Reference(StepSettings of_step, const RankMemory& memory, const Placement& placement)
    : settings([&] {
        of_step.trains = false;
        return std::move(of_step);
      }()),
      state(memory, placement, settings.dtypes, /*moments=*/0),
      passes(memory, settings, placement, state) {}

void Step::load_reference(const WeightSource& source) {
  reference_->state.load(Kept::kWeights, source);
  reference_->passes.prepare();
  reference_->state.synchronize();
}

void Step::load(const WeightSource& source) {
  synchronize();
  state_.load(Kept::kWeights, source);
  passes_.prepare();
  if (decoder_) decoder_->prepare();
  steps_taken_ = 0;
}

void Step::load_optimizer(const WeightSource& mean, const WeightSource& variance, int64_t steps_taken) {
  state_.load(Kept::kMean, mean);
  state_.load(Kept::kVariance, variance);
  steps_taken_ = steps_taken;
}

void Step::redraw_features(int64_t epoch) {
  const auto is_redrawn = [](const Parameter* p) { return p->site == Site::kRandomFeatures && p->trains; };
  if (std::ranges::none_of(placement_.table().parameters(), is_redrawn)) return;
  const uint64_t seed = RandomStream(settings_.seed, "random features").bits(epoch);
  synchronize();
  state_.load(Kept::kWeights, *random_weights(settings_.architecture, seed, DType::kF32), Site::kRandomFeatures);
  synchronize();
}

UpdateResult Step::update(std::span<const Sample> batch, int64_t number, const Rates& rates) {
  using enum UpdateResult::Outcome;
  const int64_t terms = objective_->begin(batch);
  if (terms == 0) return {.outcome = kNoTargets};

  const RandomStream dither = RandomStream(settings_.seed, "rounding").fork(number);
  passes_.pack(batch);
  state_.begin_update(passes_.microbatches(), dither.fork("gradients"));
  device_.run(op::Zero{totals_});
  passes_.run(*objective_, objective_totals(terms),
              Passes::Training{.sample_share = 1.0F / static_cast<float>(batch.size()),
                               .dropout = RandomStream(settings_.seed, "dropout").fork(number),
                               .balancing_loss = totals_.col_range(op::CrossEntropy::kTotals, 1),
                               .expert_loads = expert_loads()});
  const Totals totals = sum_over_ranks(state_.finish_gradients());

  const double norm = std::sqrt(totals.gradient_squares);
  UpdateResult result{.outcome = std::isfinite(totals.loss) && std::isfinite(norm) ? kApplied : kNotFinite,
                      .score = score_of(totals, terms),
                      .gradient_norm = norm};
  if (const Tensor loads = expert_loads())
    result.expert_load = summarise_expert_load(std::span(sums_).last(loads.size()), loads.cols);
  if (settings_.architecture.balancing_weight > 0) result.balancing_loss = totals.balancing_loss;
  if (result.outcome == kApplied)
    state_.apply(OptimizerStep(settings_.optimizer, ++steps_taken_, rates, norm), dither.fork("optimizer"));
  return result;
}

Score Step::evaluate(std::span<const Sample> batch) {
  const int64_t terms = objective_->begin(batch);
  passes_.pack(batch);
  device_.run(op::Zero{totals_});
  passes_.run(*objective_, objective_totals(terms));
  return score_of(sum_over_ranks(0), terms);
}

std::vector<float> Step::log_probabilities(std::span<const Sample> batch, bool of_reference) {
  std::vector<float> values(log_probability_pass_->begin(batch));
  const Tensor used = log_probabilities_.view(1, std::ssize(values));
  Passes& passes = of_reference ? reference_->passes : passes_;
  passes.pack(batch);
  device_.run(op::Zero{used});
  passes.run(*log_probability_pass_, {});
  if (mesh_.here().tensor != 0) device_.run(op::Zero{used});
  mesh_.world().wait(mesh_.world().all_reduce(used));
  device_.download(values.data(), used);
  if (of_reference) reference_->state.synchronize();
  return values;
}

// The loss is the mean over all terms of the update, so every microbatch on every rank has the same scale.
Objective::Totals Step::objective_totals(int64_t terms) const {
  return {totals_.col_range(0, op::CrossEntropy::kTotals), totals_.col_range(kTotals, objective_->sum_count()),
          1.0F / static_cast<float>(std::max<int64_t>(terms, 1))};
}

Score Step::score_of(const Totals& totals, int64_t terms) const {
  const std::span sums = std::span(sums_).subspan(kTotals, objective_->sum_count());
  Score score{totals.loss, totals.correct, terms, {sums.begin(), sums.end()}};
  objective_->complete(score);
  return score;
}

Tensor Step::expert_loads() const {
  const int64_t blocks = settings_.architecture.depth();
  const int64_t first = kTotals + objective_->sum_count();
  return totals_.cols > first ? totals_.view(blocks, (totals_.cols - first) / blocks, first) : Tensor{};
}

Step::Totals Step::sum_over_ranks(double gradient_squares) {
  // The ranks of a tensor group all worked out the same losses.
  if (mesh_.here().tensor != 0) device_.run(op::Zero{totals_.col_range(0, kTotals + objective_->sum_count())});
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
