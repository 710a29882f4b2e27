#include "diagnose/explain/survival.h"

#include <algorithm>
#include <set>

#include "diagnose/explain/time_stamps.h"

namespace trireme::diagnose {
namespace {

constexpr int kSecondsOfLife = 60;  // steps this long after an error were not just buffered
constexpr int64_t kTail = 8;        // lines that a dying process may still print

bool is_streak(const Event& event) { return event.role == Role::kEveryStep || event.role == Role::kMostSteps; }

bool ends_the_job(const Event& event) {
  return event.exit_code || event.role == Role::kStopFromOutside || event.role == Role::kKilled ||
         (event.role == Role::kTimeout && !event.is_handled);
}

bool is_current(const Event& event, const Stream& stream) {
  return event.steps == stream.steps && event.position > stream.restarted_at;
}

// What the logs as a whole say of the end.
struct Outcome {
  bool has_failed = false;
  bool has_finished = false;
  bool has_timeout = false;
  bool has_unexplained_exit = false;  // a process exited with an error, but raised nothing after the last step
  std::string_view last_step;

  explicit Outcome(const Findings& findings) {
    std::set<int> exited;
    std::set<int> raised;
    int64_t most_steps = 0;
    for (const Stream& stream : findings.streams) {
      has_finished |= stream.finished_at > stream.restarted_at;
      if (stream.steps > most_steps) last_step = stream.last_step;
      most_steps = std::max(most_steps, stream.steps);
      for (const Event& event : stream.events) {
        if (!is_current(event, stream)) continue;
        has_failed |= ends_the_job(event);
        has_timeout |= event.role == Role::kTimeout;
        if (event.exit_code > 0) exited.insert(event.who.rank);
        if (event.is_exception && event.role != Role::kTeardown && event.position > stream.finished_at)
          raised.insert(event.who.rank);
      }
    }
    has_unexplained_exit = !raised.contains(kNobody) && std::ranges::any_of(exited, [&](int rank) {
      return rank == kNobody ? raised.empty() : !raised.contains(rank);
    });
  }
};

// Often only one rank prints progress, and stdout has a file of its own.
bool is_outlived_elsewhere(const Event& event, const Stream& stream, const Outcome& outcome) {
  if (stream.steps > 0) return false;
  if (seconds_between(event.quote.text, outcome.last_step) > kSecondsOfLife) return true;
  return outcome.has_finished && !outcome.has_failed && stream.lines - event.position > kTail;
}

bool is_last(const Event& event, const Stream& stream, const Outcome& outcome) {
  if (!is_current(event, stream) || is_outlived_elsewhere(event, stream, outcome)) return false;
  if (ends_the_job(event)) return true;
  if (event.position < stream.finished_at) return false;
  // Ranks that finish at different times complain of each other as they go.
  const bool is_error =
      !event.is_soft() && !event.is_grave_warning &&
      (event.role <= Role::kSignIfTensorParallel || (event.is_unknown_error() && event.role != Role::kLoggedError));
  return is_error || !outcome.has_finished || outcome.has_failed;
}

// The number of steps after which the stream's events may have been the end all the same, or -1.
int64_t steps_at_late_failure(const Stream& stream, const Outcome& outcome) {
  for (auto event = stream.events.rbegin(); event != stream.events.rend(); ++event) {
    if (event->position < stream.restarted_at || is_streak(*event) || is_last(*event, stream, outcome)) continue;
    if (event->position < stream.finished_at && !outcome.has_failed) continue;
    const bool is_raised = event->ends_traceback && !event->is_handled;
    if (event->exit_code || (event->role == Role::kStopFromOutside && !outcome.has_timeout) ||
        (is_raised && (stream.steps - event->steps == 1 || outcome.has_unexplained_exit)))
      return event->steps;
  }
  return -1;
}

}  // namespace

Survival sort_by_survival(const Findings& findings) {
  const Outcome outcome(findings);
  Survival survival{.has_finished = outcome.has_finished && !outcome.has_failed};
  for (const Stream& stream : findings.streams) {
    const int64_t late_steps = steps_at_late_failure(stream, outcome);
    for (const Event& event : stream.events) {
      if (is_streak(event)) {
        survival.streaks.push_back(&event);
      } else if (is_last(event, stream, outcome)) {
        survival.last.push_back(&event);
      } else if (event.steps == late_steps) {
        survival.late.push_back(&event);
      } else if (event.role <= Role::kSignIfTensorParallel || event.role == Role::kException) {
        survival.survived.push_back(&event);
      }
    }
  }
  return survival;
}

}  // namespace trireme::diagnose
