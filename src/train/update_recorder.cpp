#include "train/update_recorder.h"

#include "base/clock.h"
#include "base/log.h"
#include "train/evaluator.h"

namespace trireme {

UpdateRecorder::UpdateRecorder(const Job& job, int64_t updates, Engine& engine, RunFolder* folder,
                               const Observer& observer)
    : print_every_(job.metrics.print_every),
      updates_(updates),
      folder_(folder),
      observer_(observer),
      monitors_(job),
      gpu_monitor_(engine.device(), engine.step().settings()) {}

void UpdateRecorder::record(const Update& update) {
  const auto& [batch, learning_rate, result, seconds, before, after, metrics] = update;
  const int64_t tokens = tokens_in(batch);
  const int64_t left = updates_ - after.updates;
  monitors_.add({1, static_cast<double>(batch.size()), static_cast<double>(tokens), seconds});
  if (folder_ != nullptr) {
    JsonValue more = JsonValue::object();
    for (const Metric& metric : metrics) more[std::string(metric.key)] = metric.value;
    monitors_.add_fields(left, more);
    gpu_monitor_.add_fields(result, batch, seconds, more);
    folder_->record_update(after.updates, result, learning_rate, tokens, after.epochs, seconds, more);
  }
  log::write_to_file_only(log::Level::kInfo,
                          fmt::format("update {}: loss {:.4f}, gradient norm {:.4g}, {:.3f} s", after.updates,
                                      result.score.loss(), result.gradient_norm, seconds));
  observer_.update({.update = after.updates,
                    .updates = updates_,
                    .loss = result.score.loss(),
                    .learning_rate = learning_rate,
                    .tokens_per_second = monitors_.tokens_per_second(),
                    .seconds_left = monitors_.seconds_for(left),
                    .is_due_in_print = is_due_in_print(update),
                    .metrics = describe(metrics.first(std::min<size_t>(2, metrics.size())), "  "),
                    .tokens = tokens,
                    .seconds = seconds});
}

bool UpdateRecorder::is_due_in_print(const Update& update) {
  if (print_every_.unit != Duration::Unit::kMinutes) return print_every_.recurs(update.before, update.after, updates_);
  if (seconds_since(last_print_) < 60 * print_every_.amount) return false;
  last_print_ = std::chrono::steady_clock::now();
  return true;
}

}  // namespace trireme
