#include "train/loop.h"

#include "base/log.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr int kMostNotFiniteInARow = 5;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Schedule make_schedule(const Job& job, const SampleSet& train) {
  const BatchOrder order(train, job.order());
  const int64_t updates = updates_to_reach(job.train.duration, order);
  const Schedule schedule{job.schedule.shape, job.optimizer.lr, updates_to_reach(job.schedule.warmup, order, updates),
                          updates};
  if (schedule.warmup >= updates) {
    log::warning("schedule.warmup is {}, but the run has {}, so it never reaches optimizer.lr",
                 count_of(schedule.warmup, "update"), updates);
  }
  if (order.dropped_samples() > 0)
    log::info("data.drop_last leaves out {} of an epoch", count_of(order.dropped_samples(), "sample"));
  return schedule;
}

void TrainingLoop::run() {
  const bool evaluates = parts_.eval.size() > 0;
  log::info("training for {} ({})", count_of(parts_.schedule.updates, "update"), parts_.job.train.duration.text());
  if (evaluates && parts_.job.eval.first) evaluate();
  while (order_.clock().updates < parts_.schedule.updates) {
    const Clock before = order_.clock();
    update();
    if (evaluates && (order_.clock().updates == parts_.schedule.updates || evaluation_is_due(before))) evaluate();
  }

  const RunStatus& status = parts_.status;
  if (status.skipped_not_finite + status.skipped_no_targets == status.updates) {
    stop(fmt::format("no update was made: {} not finite, and {} without targets", status.skipped_not_finite,
                     status.skipped_no_targets),
         "check the model's weights, and the data with `trireme data`");
  }
}

void TrainingLoop::check_ending() const {
  if (not_finite_in_a_row_ == 0 && std::isfinite(parts_.status.eval_loss.value_or(0))) return;
  stop(fmt::format("the model was written, but has probably diverged: its last {} not finite",
                   not_finite_in_a_row_ > 0 ? "update was" : "evaluation was"),
       "check it with `trireme eval`; lower optimizer.lr, or add schedule.warmup");
}

void TrainingLoop::update() {
  const Time start = std::chrono::steady_clock::now();
  const int64_t number = order_.clock().updates;
  const double learning_rate = parts_.schedule.rate(number);
  const std::span<const Sample> batch = order_.next();
  const UpdateResult result = parts_.engine.step().update(batch, number, learning_rate);
  const double seconds = seconds_since(start);

  if (parts_.folder != nullptr) {
    parts_.folder->record_update(number + 1, result, learning_rate, tokens_in(batch), order_.clock().epochs, seconds);
  }
  show_progress(result, learning_rate, tokens_in(batch), seconds);
  count_outcome(result);
}

void TrainingLoop::count_outcome(const UpdateResult& result) {
  RunStatus& status = parts_.status;
  status.last_update = order_.clock().updates;
  if (result.outcome == UpdateResult::Outcome::kApplied) {
    status.loss = result.score.loss();
    not_finite_in_a_row_ = 0;
  } else if (result.outcome == UpdateResult::Outcome::kNoTargets) {
    ++status.skipped_no_targets;
    log::warning("update {} was skipped: its samples have no targets", status.last_update);
  } else {
    ++status.skipped_not_finite;
    log::warning("update {} was skipped: its loss or gradient is not finite", status.last_update);
    if (++not_finite_in_a_row_ < kMostNotFiniteInARow) return;
    std::vector<std::string> samples;
    for (const int64_t index : order_.indices()) samples.push_back(std::to_string(index + 1));
    stop(fmt::format("the loss or gradient was not finite in {} updates in a row; the last had samples {}",
                     not_finite_in_a_row_, list_of(samples)),
         "lower optimizer.lr, or add schedule.warmup; if it was so from the first update, the weights are damaged");
  }
}

// For what all ranks know at once.
void TrainingLoop::stop(const std::string& problem, const std::string& remedy) const {
  parts_.engine.step().settle();
  throw SharedError(RunError("", problem, remedy), 0);
}

void TrainingLoop::show_progress(const UpdateResult& result, double learning_rate, int64_t tokens, double seconds) {
  constexpr double kKept = 0.9;
  recent_updates_ = kKept * recent_updates_ + 1;
  recent_tokens_ = kKept * recent_tokens_ + static_cast<double>(tokens);
  recent_seconds_ = kKept * recent_seconds_ + seconds;
  const int64_t done = order_.clock().updates;
  log::write_to_file_only(log::Level::kInfo, fmt::format("update {}: loss {:.4f}, gradient norm {:.4g}, {:.3f} s", done,
                                                         result.score.loss(), result.gradient_norm, seconds));
  parts_.observer.update(
      {.update = done,
       .updates = parts_.schedule.updates,
       .loss = result.score.loss(),
       .learning_rate = learning_rate,
       .tokens_per_second = recent_tokens_ / recent_seconds_,
       .seconds_left = static_cast<double>(parts_.schedule.updates - done) * recent_seconds_ / recent_updates_});
}

bool TrainingLoop::evaluation_is_due(const Clock& before) const {
  const Duration& every = parts_.job.eval.every;
  if (every.unit != Duration::Unit::kMinutes) {
    return every.times_passed(order_.clock(), parts_.schedule.updates) >
           every.times_passed(before, parts_.schedule.updates);
  }
  // The ranks' watches differ, so rank 0's counts.
  return parts_.ranks.world().exchange(seconds_since(last_evaluation_) >= 60 * every.amount ? "due" : "").front() ==
         "due";
}

void TrainingLoop::evaluate() {
  const int64_t step = order_.clock().updates;
  const Score score = parts_.engine.evaluate(parts_.eval, parts_.observer.evaluation);
  if (parts_.folder != nullptr) parts_.folder->record_evaluation(step, score);
  parts_.status.eval_loss = score.loss();
  log::info("evaluation after {}: loss {:.4f}, perplexity {:.4g}, accuracy {:.1f}%", count_of(step, "update"),
            score.loss(), score.perplexity(), 100 * score.accuracy());
  last_evaluation_ = std::chrono::steady_clock::now();
}

}  // namespace trireme
