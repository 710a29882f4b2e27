#include "diagnose/explain/verdict.h"

#include <fmt/format.h>

#include <csignal>

#include "diagnose/explain/causes.h"
#include "diagnose/explain/event_facts.h"
#include "diagnose/explain/event_selection.h"
#include "diagnose/explain/first_error.h"
#include "diagnose/explain/survival.h"
#include "diagnose/explain/time_stamps.h"
#include "diagnose/explain/timeouts.h"

namespace trireme::diagnose {
namespace {

constexpr int kSecondsToStop = 120;  // a job that is stopped is gone by then, so what is older came first
constexpr int64_t kNearby = 6;       // lines

bool is_consequence(const Event& event) {
  return event.role >= Role::kExit && event.role <= Role::kTeardown && !event.is_handled;
}

bool has_exit_status(const Event& event) { return event.exit_code.has_value(); }

// Overflows at every scale give NaN too.
std::optional<Verdict> judge_streaks(const Events& streaks) {
  const Event* first = earliest(streaks, with_role(Role::kMostSteps));
  if (first == nullptr) first = earliest(streaks, with_role(Role::kEveryStep));
  if (first == nullptr) return std::nullopt;
  return Verdict{.cause = first->cause, .note = "it stays so from this line to the end", .evidence = {first}};
}

// A job that never made a step, and whose last words were about getting started.
std::optional<Verdict> judge_silence(const Events& events, const Findings& findings) {
  if (std::ranges::any_of(findings.streams, [](const Stream& stream) { return stream.steps > 0; })) return std::nullopt;
  const Event* last = earliest(events, with_role(Role::kJoining));
  if (last == nullptr && findings.job.has_peer_to_peer && !findings.job.has_several_hosts)
    last = earliest(events, with_role(Role::kFirstCollective));
  if (last == nullptr) return std::nullopt;
  return Verdict{.cause = last->cause, .is_probable = true, .note = "the job fell silent here", .evidence = {last}};
}

// An error that was only logged, or that the program meant to outlive, is still more than the consequences say.
const Event* find_quiet_error(const Events& events, const Findings& findings) {
  const Event* ending = earliest(events, is_consequence);
  const bool has_error_exit = !those(events, [](const Event& event) { return event.exit_code > 0; }).empty();
  if (ending != nullptr && ending->role == Role::kCancelled && !has_error_exit) return nullptr;
  return earliest(events, [&](const Event& event) {
    if (event.is_follow_on || !is_failure(event.role) || (event.role >= Role::kExit && !event.is_unknown_error()))
      return false;
    const int64_t end =
        ending != nullptr && ending->stream == event.stream ? ending->position : findings.streams[event.stream].lines;
    if (!event.is_soft())
      return event.role == Role::kLoggedError && (event.steps > 0 || end - event.position <= kNearby);
    if (event.is_unknown_error() && !event.ends_traceback) return false;
    if (ending == nullptr) return event.ends_traceback && end - event.position <= kNearby;
    return event.steps > 0 || (event.ends_traceback && has_error_exit);
  });
}

Verdict judge_lost_peer(const Event& event, const Events& events) {
  static const Regex kPeer(R"((?:remote peer |from peer |by peer \[|remote=\[)(?<host>[\w.:-]*\w)[<\]])");
  Verdict verdict{.cause = "peer-lost", .evidence = {&event}};
  for (const Event* report : those(events, with_role(Role::kPeerLost))) {
    const Message message(*report);
    if (const auto found = message.find(kPeer)) {
      verdict.note = fmt::format("the log that is needed is that of {}", found->text("host"));
      verdict.evidence = {report};
      break;
    }
  }
  return verdict;
}

std::optional<Verdict> judge_consequences(const Events& events, const Findings& findings) {
  const Event* first = earliest(events, [](const Event& event) {
    return is_consequence(event) &&
           (event.role == Role::kTimeout || event.role == Role::kPeerLost || event.role == Role::kCancelled);
  });
  if (first == nullptr)
    first = earliest(events, [](const Event& event) { return event.cause == "collective-timeout"; });
  if (first != nullptr && first->cause == "collective-timeout") return judge_timeouts(events, findings);
  if (first != nullptr && first->role == Role::kPeerLost) return judge_lost_peer(*first, events);

  const Events exits = those(events, [&](const Event& event) {
    return has_exit_status(event) && !event.is_follow_on && (first == nullptr || !comes_before(*first, event));
  });
  if (const Event* exit = earliest(exits, has_exit_status)) {
    if (exit->exit_code == -SIGABRT) return blame(*exit, events);
    return Verdict{.cause = "launcher-teardown", .evidence = {exit}, .ranks = ranks_of(exits)};
  }
  if (first == nullptr) first = earliest(events, is_consequence);
  if (first == nullptr) return std::nullopt;
  if (auto silence = judge_silence(events, findings)) return silence;
  return Verdict{.cause = "launcher-teardown", .note = std::string(first->signature->note), .evidence = {first}};
}

// A job that had already failed may hang until the scheduler ends it.
std::optional<Verdict> find_earlier_failure(const Event& stop, const Survival& survival, const Findings& findings) {
  const Events before = those(survival.last, [&](const Event& event) {
    if (!is_failure(event.role)) return true;
    if (event.role == Role::kTimeout) return comes_before(event, stop);
    return is_consequence(event) && seconds_between(event.quote.text, stop.quote.text) > kSecondsToStop;
  });
  auto verdict = judge_streaks(survival.streaks);
  if (!verdict && earliest(before, is_consequence) != nullptr) {
    const bool has_timeout = earliest(before, with_role(Role::kTimeout)) != nullptr;
    verdict = has_timeout ? judge_timeouts(survival.last, findings) : judge_consequences(before, findings);
  }
  if (!verdict) verdict = judge_silence(before, findings);
  if (verdict) verdict->evidence.push_back(&stop);
  return verdict;
}

Verdict decide(const Survival& survival, const Findings& findings) {
  static const Regex kNotFinite(R"((?i)\bnan\b|finite|overflow)");
  Events events = survival.last;
  std::optional<Verdict> error = find_first_error(events);
  if (!error && !survival.late.empty()) {
    events.insert(events.begin(), survival.late.begin(), survival.late.end());
    error = find_first_error(events);
  }
  const std::optional<Verdict> streak = judge_streaks(survival.streaks);
  if (error) {
    const Event& event = *error->evidence.front();
    if (event.role == Role::kStopFromOutside) return find_earlier_failure(event, survival, findings).value_or(*error);
    return streak && error->cause == kUnknown && kNotFinite.find(event.quote.text) ? *streak : *error;
  }
  if (streak && survival.has_finished)
    return {.cause = kNoFailure, .note = "the run finished, though its last updates overflowed or were not finite"};
  if (streak) return *streak;
  if (const Event* quiet = find_quiet_error(survival.last, findings)) return blame(*quiet, survival.last);
  if (auto verdict = judge_consequences(events, findings)) return *std::move(verdict);
  if (survival.has_finished) return {.cause = kNoFailure, .note = "the run finished"};
  return judge_silence(events, findings)
      .value_or(Verdict{.cause = kNoFailure, .note = "but neither does the log say that the run finished"});
}

}  // namespace

Verdict judge(const Findings& findings) {
  const Survival survival = sort_by_survival(findings);
  Verdict verdict = decide(survival, findings);
  std::set<std::string_view> causes = {verdict.cause};
  Events survived = survival.has_finished ? survival.streaks : Events();
  survived.insert(survived.end(), survival.survived.begin(), survival.survived.end());
  verdict.survived = those(survived, [&](const Event& event) { return causes.insert(event.cause).second; });
  return verdict;
}

}  // namespace trireme::diagnose
