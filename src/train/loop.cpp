#include "train/loop.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/log.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr int kMostNotFiniteInARow = 5;
constexpr const char* kLowerTheRate = "lower optimizer.lr, or add schedule.warmup";

// For what all ranks know at once.
Ending fault(const char* cause_id, std::string problem, std::string remedy) {
  return {ExitStatus::kFault, cause_id, std::move(problem), std::move(remedy), 0};
}

// Counted from 1, in the order in which `trireme data` shows them.
std::string name_samples(std::span<const int64_t> indices) {
  std::vector<std::string> numbers;
  for (const int64_t index : indices) numbers.push_back(std::to_string(index + 1));
  return list_of(numbers, "and", 64);
}

}  // namespace

TrainingLoop::TrainingLoop(const Parts& parts, const RunState& state)
    : parts_(parts),
      state_(state),
      order_(parts.run_inputs.train, parts.job.order()),
      stop_vote_(parts.ranks, parts.ranks.size() / static_cast<int>(parts.job.parallel.pipeline), parts.job.output),
      recorder_(parts.job, parts.schedule.updates, parts.engine, parts.folder, parts.observer) {
  while (order_.clock().updates < state.update) order_.next();
  if (state.update == 0) state_.evaluation_pending = parts.job.eval.first;
  publish_status();
}

std::optional<Ending> TrainingLoop::run() {
  log::info("training for {} ({})", count_of(parts_.schedule.updates, "update"), parts_.job.train.duration.text());
  parts_.ranks.watchdog().leave_stopping_to_the_loop();
  vote();
  while (!stop_ && !divergence_ &&
         (state_.evaluation_pending || (state_.update < parts_.schedule.updates && !is_out_of_patience())))
    take_next_turn();
  if (stop_ && !divergence_) return save_and_stop();

  if (is_out_of_patience() && state_.update < parts_.schedule.updates) {
    log::info("ending after {}: {} brought no gain", count_of(state_.update, "update"),
              count_of(state_.evaluations_without_gain, "evaluation"));
  }
  if (!divergence_) {
    judge_last_weights();
    // With it, the run can be made longer.
    if (state_.steps_taken > 0 && (parts_.job.checkpoint.every.amount > 0 || best_loss_))
      failed_last_save_ = parts_.checkpoints.save_and_wait(state_to_save(), best_loss_);
  }
  parts_.checkpoints.finish();
  publish_status();
  return std::nullopt;
}

void TrainingLoop::take_next_turn() {
  if (state_.evaluation_pending) return evaluate();
  // Divergence displaces no checkpoint.
  if (!best_loss_ && (!save_is_due_ || state_.not_finite_in_a_row > 0)) return update();
  parts_.checkpoints.save(state_to_save(), std::exchange(best_loss_, std::nullopt));
  save_is_due_ = false;
  vote();
}

bool TrainingLoop::is_out_of_patience() const {
  return parts_.job.eval.patience > 0 && state_.evaluations_without_gain >= parts_.job.eval.patience;
}

// For a scorer that failed or was cut off by a signal, which leaves the weights and `state_` as they were before it was
// asked.
void TrainingLoop::save_and_fail(Ending ending) {
  const std::optional<Ending> failure =
      state_.update > 0 ? parts_.checkpoints.save_and_wait(state_to_save(), best_loss_) : std::nullopt;
  const bool was_asked = ending.status == ExitStatus::kStopped;
  ending.status = was_asked && !failure ? ExitStatus::kStopped : ExitStatus::kFault;
  ending.cause_id = was_asked ? cause::kSignal : cause::kScorer;
  ending.may_pass = false;
  ending.remedy = (was_asked ? "" : ending.remedy + "; ") + (failure ? "the run could not save: " + failure->cause
                                                                     : fmt::format("{}, with nothing lost", kResumes));
  parts_.engine.step().synchronize();
  publish_status();
  throw SharedError(ending);
}

void TrainingLoop::judge_last_weights() {
  const auto not_finite = [&](std::string_view what) {
    divergence_ =
        fault(cause::kNotFinite, fmt::format("the run ended with {} that is not finite", what), kLowerTheRate);
  };
  if (state_.steps_taken == 0) {
    divergence_ = fault(state_.skipped_not_finite > 0 ? cause::kNotFinite : "",
                        fmt::format("no update was made: {} not finite, and {} without targets",
                                    state_.skipped_not_finite, state_.skipped_no_targets),
                        "check the model's weights, and the data with `trireme data`");
    return;
  }
  if (state_.not_finite_in_a_row > 0) return not_finite("an update");
  if (!std::isfinite(state_.eval_loss.value_or(0))) return not_finite("an evaluation");

  // Without an evaluation, nothing has yet run on what the last update left. And the first batch may just have been an
  // easy one, so a run has diverged only if it has also got far worse on those same samples.
  const LossHistory& losses = state_.losses;
  if (losses.recent.empty()) return;  // the first release kept none
  const bool is_suspect = losses.is_far_above_first(losses.recent_median());
  if (!is_suspect && !parts_.run_inputs.eval.empty()) return;
  const double rescored = rescore_first_batch();
  if (!std::isfinite(rescored)) return not_finite("a loss");
  if (!is_suspect || !losses.is_far_above_first(rescored)) return;
  divergence_ =
      fault(cause::kDiverged,
            fmt::format("the run diverged: the median loss of its last {} is {:.4g}, and the first loss was {:.4g}",
                        count_of(std::ssize(losses.recent), "update"), losses.recent_median(), losses.first),
            kLowerTheRate);
}

double TrainingLoop::rescore_first_batch() {
  BatchOrder order(parts_.run_inputs.train, parts_.job.order());
  while (order.clock().updates + 1 < state_.losses.first_update) order.next();
  parts_.ranks.now(Activity::kEvaluating);
  const Score score = parts_.engine.step().evaluate(order.next());
  return score.targets > 0 ? score.loss() : 0;
}

std::optional<int64_t> TrainingLoop::earlier_best() const {
  const std::optional<RunState::Best>& best = parts_.checkpoints.best();
  const bool last_is_better = best_loss_ && !divergence_;  // though its save may have failed
  return best && best->update < state_.update && !last_is_better ? std::optional(best->update) : std::nullopt;
}

void TrainingLoop::check_last_save() const {
  if (!failed_last_save_) return;
  Ending ending = *failed_last_save_;
  ending.cause = "the model was written, but the last checkpoint was not: " + ending.cause;
  throw SharedError(ending);
}

void TrainingLoop::update() {
  Vitals& vitals = parts_.ranks.watchdog().vitals();
  vitals.now(Activity::kUpdating);
  const Time start = std::chrono::steady_clock::now();
  const double waited_before = vitals.calls().seconds_waited();
  const Clock before = order_.clock();
  const Rates rates = parts_.schedule.rates(state_.update);
  std::span<const Sample> batch = order_.next();
  Step& step = parts_.engine.step();
  // Not as an epoch ends, so that what is evaluated, saved and exported has the features that it was trained with.
  if (before.epochs >= 1 && before.epochs == std::floor(before.epochs))
    step.redraw_features(std::llround(before.epochs) + 1);
  UpdateResult result;
  std::vector<Metric> metrics;
  parts_.engine.begin_update();
  if (Rollouts* rollouts = parts_.rollouts) {
    try {
      rollouts->sample(step.decoder(), batch, state_.update);
    } catch (const SharedError& error) {
      save_and_fail(error.ending);
    }
    batch = rollouts->samples();
    GrpoResult made =
        grpo_update(step, rollouts->completions(), parts_.job.objective.generations, state_.update, rates);
    result = std::move(made.update);
    metrics = std::move(made.metrics);
    metrics.push_back(rollouts->cut_short());
  } else {
    result = step.update(batch, state_.update, rates);
    if (step.settings().objective.name != ObjectiveSettings::Name::kLanguageModel || result.score.auxiliary.samples > 0)
      metrics = metrics_of(step.settings().objective, result.score);
  }
  parts_.engine.end_update();
  ++state_.update;
  const double seconds = seconds_since(start);

  vitals.now(Activity::kReporting);
  vitals.learn_from_update(seconds);
  slowest_update_ = std::max(slowest_update_, seconds);
  recorder_.record({batch, rates.learning_rate, result, seconds, before, order_.clock(), metrics});
  count_outcome(result);
  if (divergence_) return;

  const int64_t updates = parts_.schedule.updates;
  state_.evaluation_pending = state_.update == updates || parts_.job.eval.every.recurs(before, order_.clock(), updates);
  save_is_due_ = parts_.job.checkpoint.every.recurs(before, order_.clock(), updates);
  const double busy_seconds = seconds - (vitals.calls().seconds_waited() - waited_before);
  work_.seconds += seconds;
  work_.busy_seconds += busy_seconds;
  vote({seconds, busy_seconds, parts_.engine.step().passes().tokens_here()});
}

void TrainingLoop::count_outcome(const UpdateResult& result) {
  if (result.outcome == UpdateResult::Outcome::kApplied) {
    state_.loss = result.score.loss();
    state_.losses.add(state_.update, result.score.loss());
    state_.not_finite_in_a_row = 0;
    ++state_.steps_taken;
  } else if (result.outcome == UpdateResult::Outcome::kNoTargets) {
    ++state_.skipped_no_targets;
    log::warning("update {} was skipped: its samples have no targets", state_.update);
  } else {
    ++state_.skipped_not_finite;
    ++state_.not_finite_in_a_row;
    log::warning("update {} was skipped: its loss or gradient is not finite; it had samples {}", state_.update,
                 name_samples(order_.indices()));
  }
  publish_status();
  if (result.outcome != UpdateResult::Outcome::kNotFinite || state_.not_finite_in_a_row < kMostNotFiniteInARow) return;
  divergence_ =
      fault(cause::kNotFinite,
            fmt::format("the loss or gradient was not finite in {} updates in a row; the last had samples {}",
                        state_.not_finite_in_a_row, name_samples(order_.indices())),
            "lower optimizer.lr, or add schedule.warmup; if it was so from the first update, the weights are damaged");
}

// It may be cut short by a request to stop, and is then made again after the resume.
void TrainingLoop::evaluate() {
  const auto goes_on = [&](double share) {
    parts_.observer.evaluation(share);
    vote();
    return !stop_;
  };
  Evaluated total;
  Evaluated deciding;
  for (const NamedSamples& set : parts_.run_inputs.eval) {
    std::optional<Evaluated> result;
    try {
      result = parts_.evaluator.evaluate(parts_.engine.step(), set.samples, goes_on);
    } catch (const SharedError& error) {
      if (!parts_.job.eval_scorer()) throw;
      save_and_fail(error.ending);
    }
    if (!result) return;
    parts_.ranks.now(Activity::kReporting);
    if (parts_.folder != nullptr) parts_.folder->record_evaluation(state_.update, set.name, result->json());
    log::info("evaluation{} after {}: {}", set.name.empty() ? "" : " on " + set.name, count_of(state_.update, "update"),
              result->text(", "));
    result->log_answers();
    total += *result;
    if (const std::string wanted = parts_.job.checkpoint.keep_best.value_or(""); wanted.empty() || wanted == set.name)
      deciding += *result;
  }
  state_.evaluation_pending = false;
  last_evaluation_ = std::chrono::steady_clock::now();
  if (total.score.targets > 0) state_.eval_loss = total.score.loss();
  if (total.replies > 0) state_.eval_score = total.score_sum / static_cast<double>(total.replies);
  judge(deciding);
  publish_status();
}

void TrainingLoop::judge(const Evaluated& deciding) {
  const std::optional<double> loss = deciding.as_loss(parts_.job.eval_metric());
  if (!loss || state_.update == 0) return;
  if (parts_.job.checkpoint.keep_best && parts_.checkpoints.beats_the_best(*loss)) best_loss_ = loss;
  const bool gains = std::isfinite(*loss) && (!state_.least_loss || *loss < *state_.least_loss);
  if (gains) state_.least_loss = loss;
  state_.evaluations_without_gain = gains ? 0 : state_.evaluations_without_gain + 1;
}

void TrainingLoop::vote(const Stragglers::Work& work) {
  // Only an update makes anything due, so that the shortest interval still leaves room for training.
  const auto is_due = [&](const Duration& interval, double seconds) {
    return work.seconds > 0 && interval.unit == Duration::Unit::kMinutes && seconds >= 60 * interval.amount;
  };
  const AgreedFlags decision = stop_vote_.agree(
      {.evaluation_is_due = is_due(parts_.job.eval.every, seconds_since(last_evaluation_)),
       .save_is_due = is_due(parts_.job.checkpoint.every, parts_.checkpoints.seconds_since_last_save()),
       .time_is_short = time_is_short(),
       .has_seen_enough = parts_.observer.wants_stop(),
       .save_can_advance = parts_.checkpoints.can_advance(),
       .work = work},
      state_.update);
  if (decision.save_can_advance) parts_.checkpoints.advance();
  state_.evaluation_pending |= decision.evaluation_is_due;
  // Until a save has been timed, time is short only by a cautious guess. So it is timed, and the question put again.
  save_is_due_ |= decision.save_is_due || (decision.time_is_short && !parts_.checkpoints.has_timed_a_save());
  save_is_due_ |= parts_.checkpoints.owes_a_save();

  if (decision.signal != 0) {
    const std::string to = parts_.ranks.size() > 1 ? fmt::format(" to rank {}", decision.signalled_rank) : "";
    stop_ = {ExitStatus::kStopped, cause::kSignal, "stopped by " + signal_name(decision.signal) + to, "",
             decision.signalled_rank};
  } else if (decision.time_is_short && parts_.checkpoints.has_timed_a_save()) {
    stop_ = {ExitStatus::kStopped, cause::kTimeLimit, "stopped ahead of Slurm's time limit"};
  } else if (parts_.checkpoints.has_timed_out()) {
    stop_ = {ExitStatus::kStopped, "", "every save has failed for TRIREME_SAVE_TIMEOUT, so the run stopped"};
  } else if (decision.has_seen_enough) {
    stop_ = Ending();
  }
}

// Never before this run's first update, or a job that is requeued might get nowhere for ever.
bool TrainingLoop::time_is_short() const {
  constexpr double kMargin = 10;
  constexpr double kCaution = 1.5;
  return parts_.time_limit && slowest_update_ > 0 &&
         -seconds_since(*parts_.time_limit) <
             kMargin + kCaution * (slowest_update_ + parts_.checkpoints.seconds_to_save());
}

Ending TrainingLoop::save_and_stop() {
  Ending ending = *stop_;
  if (ending.status == ExitStatus::kDone) {
    log::info("stopped early, as asked, after {}", count_of(state_.update, "update"));
    parts_.checkpoints.finish();
    parts_.engine.step().synchronize();
    return ending;
  }
  ending.cause += " after " + count_of(state_.update, "update");
  ending.remedy = kResumes;
  std::optional<Ending> failure =
      state_.update > 0 ? parts_.checkpoints.save_and_wait(state_to_save(), best_loss_) : std::nullopt;
  parts_.engine.step().synchronize();
  if (!failure) return ending;
  failure->cause = fmt::format("{}, but could not save: {}", ending.cause, failure->cause);
  failure->status = ExitStatus::kFault;
  failure->may_pass = false;  // it was asked to stop
  throw SharedError(*failure);
}

RunState TrainingLoop::state_to_save() const {
  RunState state = state_;
  state.updates = parts_.schedule.updates;
  state.next_learning_rate = parts_.schedule.rate(std::min(state.update, state.updates - 1));
  return state;
}

void TrainingLoop::publish_status() {
  RunStatus& status = parts_.status;
  status.last_update = state_.update;
  status.skipped_not_finite = state_.skipped_not_finite;
  status.skipped_no_targets = state_.skipped_no_targets;
  status.loss = state_.loss;
  status.evaluations_without_gain = state_.evaluations_without_gain;
  if (!status.model_update)
    std::tie(status.eval_loss, status.eval_score) = std::tie(state_.eval_loss, state_.eval_score);
  parts_.ranks.watchdog().vitals().set_updates_done(state_.update);
  parts_.ranks.watchdog().publish(parts_.job.output, status.details());
}

}  // namespace trireme
