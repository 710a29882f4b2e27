#include "train/checkpointing.h"

#include <charconv>
#include <cmath>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr int64_t kRefusalsBeforeFallback = 2;
constexpr int64_t kFailuresBeforeTimeout = 3;

double save_timeout_seconds() {
  constexpr const char* kVariable = "TRIREME_SAVE_TIMEOUT";
  const std::string text = environment_variable(kVariable).value_or("7200");
  int64_t seconds = -1;
  if (std::from_chars(text.data(), text.data() + text.size(), seconds).ptr != text.data() + text.size() || seconds < 0)
    throw InputError(kVariable, fmt::format("'{}' is not a number of seconds", shorten(text)), "give one, as 7200");
  return static_cast<double>(seconds);
}

}  // namespace

Checkpointing::Checkpointing(const Job& job, const Ranks& ranks, Saver& saver, const CheckpointStore& store,
                             RunStatus& status)
    : job_(job), ranks_(ranks), saver_(saver), store_(store), status_(status) {
  ranks_.on_leader([&] { timeout_seconds_ = save_timeout_seconds(); });
  note_checkpoints();
}

void Checkpointing::begin(RunState state, std::optional<double> best_loss, bool in_background, bool to_fallback) {
  owes_a_save_ = false;
  ranks_.now(Activity::kSaving);
  state.best = best_loss ? RunState::Best{state.update, *best_loss} : saver_.best();
  saver_.begin(state, in_background, to_fallback);
  if (!in_background) finish();
  last_save_ = std::chrono::steady_clock::now();
}

void Checkpointing::save(const RunState& state, std::optional<double> best_loss) {
  finish();
  // The best weights would be gone by the time that a second try was due.
  const bool to_fallback = owes_a_save_ || (best_loss && is_refused());
  begin(state, best_loss, *job_.checkpoint.background, to_fallback);
}

std::optional<Ending> Checkpointing::save_and_wait(const RunState& state, std::optional<double> best_loss) {
  finish();
  // A run that must stop has no time for the retries of a store that is known to be down.
  const bool to_fallback = is_refused();
  begin(state, best_loss, /*in_background=*/false, to_fallback);
  if (last_failure_ && store_.has_fallback()) begin(state, best_loss, /*in_background=*/false, !to_fallback);
  return last_failure_;
}

bool Checkpointing::is_refused() const { return store_.has_fallback() && refusals_ >= kRefusalsBeforeFallback; }

void Checkpointing::count_failures(const Saver::Outcome& outcome) {
  if (!store_.is_in_fallback(outcome.update)) {
    refusals_ = outcome.failure ? refusals_ + 1 : 0;
    owes_a_save_ = is_refused();
  } else if (!outcome.failure) {
    log::warning("{} refuses checkpoints, so this one is in the output folder; keep that, to resume from it",
                 job_.checkpoint.folder);
  }
  failures_ = outcome.failure ? failures_ + 1 : 0;
  if (failures_ == 1) first_failure_ = std::chrono::steady_clock::now();
  const auto is_late = [&] { return seconds_since(first_failure_) >= timeout_seconds_ ? "yes" : ""; };
  has_timed_out_ = failures_ >= kFailuresBeforeTimeout && !ranks_.from_leader(is_late).empty();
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
  status_.checkpoint = saver_.newest() ? store_.location(*saver_.newest()) : "";
  status_.best_checkpoint = saver_.best() ? store_.location(saver_.best()->update) : "";
}

void Checkpointing::report(const Saver::Outcome& outcome) {
  last_failure_ = outcome.failure;
  note_checkpoints();
  JsonValue fields = {{"seconds", to_three_places(outcome.seconds)},
                      {"paused_seconds", to_three_places(outcome.paused_seconds)}};
  if (outcome.failure) {
    ++status_.failed_saves;
    fields["cause"] = outcome.failure->cause;
    log::warning("update {} was not saved: {}; {}", outcome.update, outcome.failure->cause,
                 status_.checkpoint.empty() ? "there is no checkpoint yet" : status_.checkpoint + " is still whole");
  } else {
    log::info("saved {} in {:.2f} s{}", status_.checkpoint, outcome.seconds,
              status_.checkpoint == status_.best_checkpoint ? ", the best so far" : "");
  }
  count_failures(outcome);
  if (ranks_.leads()) record_event(job_.output, outcome.failure ? "save_failed" : "checkpoint", outcome.update, fields);
}

}  // namespace trireme
