#include "diagnose/explain/first_error.h"

#include <csignal>
#include <functional>

#include "diagnose/explain/causes.h"
#include "diagnose/explain/event_selection.h"
#include "diagnose/explain/regex.h"

namespace trireme::diagnose {
namespace {

constexpr size_t kMostEvidence = 4;

// An abort is mostly a watchdog's way to leave.
bool is_candidate(const Event& event) {
  if (event.is_follow_on || event.is_soft()) return false;
  return event.role <= Role::kSignIfTensorParallel || event.is_raised() || event.role == Role::kSymptom ||
         (event.is_death && event.exit_code != -SIGABRT);
}

bool is_symptom_of_the_gpu(const Event& event) {
  static const Regex kOfGpus("(?i)gpu|cuda|cublas|cudnn|nccl");
  return event.role == Role::kSymptom && kOfGpus.find(event.quote.text);
}

// The start of an unknown error's message, less the numbers that differ from rank to rank.
std::string gist_of(const Event& event) {
  std::string gist = event.quote.text.substr(event.at, 48);
  std::erase_if(gist, is_digit);
  return gist.substr(0, 24);
}

Events alike(const Event& event, const Events& events) {
  const std::string gist = gist_of(event);
  return those(events, [&](const Event& other) {
    if (&other == &event) return true;
    if (other.cause != event.cause || other.is_follow_on || !is_failure(other.role)) return false;
    return event.cause != kUnknown || (other.role == event.role && gist_of(other) == gist);
  });
}

// For a message with no label. Launchers name the first process that they find gone, which may be a survivor.
std::set<int> ranks_by_aftermath(const Event& event, const Events& same, const Events& events) {
  if (std::ranges::count_if(same, [](const Event* other) { return other->is_exception && !other->is_chained; }) > 1)
    return {};
  if (!event.is_exception) {
    auto ranks = ranks_of(those(events, [](const Event& other) { return other.role == Role::kSymptom; }));
    if (!ranks.empty()) return ranks;
  }
  auto ranks = ranks_of(those(events, [&](const Event& other) {
    return event.ends_traceback ? other.exit_code > 0 : other.exit_code && other.exit_code < 0;
  }));
  if (ranks.empty()) ranks = ranks_of(those(events, [](const Event& other) { return other.exit_code.has_value(); }));
  for (const Event* other : events) {
    if (other->role == Role::kTimeout || other->role == Role::kPeerLost) ranks.erase(other->who.rank);
  }
  return ranks;
}

// A sign gives way to proof of the same cause, and the kernel's kill to Slurm's word that its limit was the reason.
const Event& proof_of(const Event& event, const Events& events) {
  if (event.cause == "host-oom-kill") {
    if (const Event* slurm = earliest(events, [](const Event& other) { return other.cause == "slurm-oom-kill"; }))
      return *slurm;
  }
  if (!event.is_sign()) return event;
  const Event* proof = earliest(events, [&](const Event& other) {
    return other.cause == event.cause && other.role == Role::kCause && !other.is_warning;
  });
  return proof != nullptr ? *proof : event;
}

std::string note_on(const Event& event) {
  if (!event.exit_code || !event.is_death) return std::string(event.signature->note);
  if (event.cause == kUnknown) return "the process died of signal " + std::to_string(-*event.exit_code);
  return *event.exit_code == -SIGKILL ? "the log proves only SIGKILL" : "the log proves only SIGBUS";
}

}  // namespace

Verdict blame(const Event& event, const Events& events) {
  Verdict verdict{.cause = event.cause,
                  .is_probable = event.cause != kUnknown && (event.is_sign() || event.is_death || event.is_soft()),
                  .note = note_on(event),
                  .evidence = {&event}};
  Events same = alike(event, events);
  if (event.cause == "slurm-oom-kill") {
    // Slurm may mark all tasks of the node, while a launcher knows which process was killed.
    const Events killed = those(events, [](const Event& other) { return other.cause == "host-oom-kill" && other.pid; });
    if (!killed.empty()) same = killed;
  }
  if (cause_named(event.cause).scope == Cause::kMayBeOneRank && event.role != Role::kStopFromOutside) {
    verdict.ranks = ranks_of(same);
    if (verdict.ranks.empty() && !event.is_death) verdict.ranks = ranks_by_aftermath(event, same, events);
  }

  std::set<int> patterns = {event.pattern};
  for (const Event* other : same) {
    if (verdict.evidence.size() < kMostEvidence && patterns.insert(other->pattern).second)
      verdict.evidence.push_back(other);
  }
  if (verdict.ranks.size() == 1 && ranks_of(verdict.evidence).empty()) {
    const auto names_it = [&](const Event& other) {
      return other.who.rank == *verdict.ranks.begin() && is_failure(other.role);
    };
    if (const Event* naming = earliest(events, names_it)) verdict.evidence.push_back(naming);
  }
  return verdict;
}

std::optional<Verdict> find_first_error(const Events& events) {
  Events candidates = those(events, is_candidate);
  const auto has = [&](auto test) { return !those(candidates, test).empty(); };
  const auto drop = [&](auto test) { std::erase_if(candidates, [&](const Event* event) { return test(*event); }); };
  const auto is_killed = [](const Event& event) { return event.is_death && event.cause != kUnknown; };

  // Trireme has watched all ranks, and knows more than their launcher.
  if (has([](const Event& event) { return !event.own_fix.empty(); }))
    drop([](const Event& event) { return event.own_fix.empty() && (event.is_death || event.is_unknown_error()); });
  // A warning outranks only an error which says no more than that the GPU is of no use.
  if (has([](const Event& event) { return event.is_exception || event.is_raised(); }) && !has(is_symptom_of_the_gpu))
    drop(std::mem_fn(&Event::is_grave_warning));
  if (has(is_killed)) drop(std::mem_fn(&Event::is_grave_warning));
  // These follow from so much that a named cause wins wherever it stands in the log.
  if (has(std::mem_fn(&Event::is_known))) {
    drop([](const Event& event) { return event.role == Role::kSymptom || event.is_death || event.needs_all_alive(); });
  }
  if (has([](const Event& event) { return event.is_death || (event.is_raised() && event.who.rank != kNobody); }))
    drop(std::mem_fn(&Event::needs_all_alive));
  if (has(is_killed)) drop(with_role(Role::kSymptom));
  // An exception that had ended a process would have given an exit status of its own.
  if (has([&](const Event& event) { return is_killed(event) && event.exit_code; }) &&
      those(events, [](const Event& event) { return event.exit_code > 0; }).empty())
    drop(with_role(Role::kException));

  const Event* first = earliest(candidates, [](const Event& /*event*/) { return true; });
  if (first == nullptr) return std::nullopt;
  return blame(proof_of(*first, events), events);
}

}  // namespace trireme::diagnose
