#include "train/checkpointing.h"

#include <cmath>

#include "base/clock.h"
#include "base/log.h"

namespace trireme {

Checkpointing::Checkpointing(const Job& job, const Ranks& ranks, Saver& saver, const Shelf& shelf, RunStatus& status)
    : job_(job), ranks_(ranks), saver_(saver), shelf_(shelf), status_(status) {
  note_checkpoints();
}

void Checkpointing::begin(RunState state, std::optional<double> best_loss, bool in_background) {
  finish();
  ranks_.now(Activity::kSaving);
  state.best = best_loss ? RunState::Best{state.update, *best_loss} : saver_.best();
  saver_.begin(state, in_background);
  if (!in_background) finish();
  last_save_ = std::chrono::steady_clock::now();
}

void Checkpointing::save(const RunState& state, std::optional<double> best_loss) {
  begin(state, best_loss, *job_.checkpoint.background);
}

std::optional<Ending> Checkpointing::save_and_wait(const RunState& state, std::optional<double> best_loss) {
  begin(state, best_loss, /*in_background=*/false);
  return last_failure_;
}

void Checkpointing::advance() {
  if (!saver_.is_under_way()) return;
  ranks_.now(Activity::kSaving);
  if (const auto outcome = saver_.advance()) report(*outcome);
}

void Checkpointing::finish() {
  while (saver_.is_under_way()) advance();
}

bool Checkpointing::beats_the_best(double loss) {
  finish();
  return std::isfinite(loss) && (!saver_.best() || loss < saver_.best()->loss);
}

double Checkpointing::seconds_since_last_save() const { return seconds_since(last_save_); }

double Checkpointing::seconds_to_save() const {
  return (saver_.is_under_way() ? 2 : 1) * (has_timed_a_save() ? *saver_.measured_seconds() : guessed_seconds_);
}

void Checkpointing::note_checkpoints() {
  status_.checkpoint = saver_.newest() ? shelf_.location(*saver_.newest()) : "";
  status_.best_checkpoint = saver_.best() ? shelf_.location(saver_.best()->update) : "";
}

void Checkpointing::report(const Saver::Outcome& outcome) {
  last_failure_ = outcome.failure;
  note_checkpoints();
  std::string fields = fmt::format(R"("step":{},"seconds":{:.3f},"paused_seconds":{:.3f})", outcome.update,
                                   outcome.seconds, outcome.paused_seconds);
  if (outcome.failure) {
    ++status_.failed_saves;
    fields += R"(,"cause":)" + json_string(outcome.failure->cause);
    log::warning("update {} was not saved: {}; {}", outcome.update, outcome.failure->cause,
                 status_.checkpoint.empty() ? "there is no checkpoint yet" : status_.checkpoint + " is still whole");
  } else {
    log::info("saved {} in {:.2f} s{}", status_.checkpoint, outcome.seconds,
              status_.checkpoint == status_.best_checkpoint ? ", the best so far" : "");
  }
  if (ranks_.leads()) record_event(job_.output, outcome.failure ? "save_failed" : "checkpoint", fields);
}

}  // namespace trireme
