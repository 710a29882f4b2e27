#include "diagnose/explain/follow_ons.h"

#include <map>
#include <set>
#include <utility>

#include "diagnose/explain/time_stamps.h"

namespace trireme::diagnose {
namespace {

bool names_a_cause(const Event& event) {
  return event.role <= Role::kSignIfTensorParallel && event.role != Role::kStopFromOutside;
}

bool is_survivors_report(const Event& event) { return event.role == Role::kTimeout || event.role == Role::kPeerLost; }

// An error's first line may say little, and a later one what happened. The later one then stands for all of it.
void join_with_opening_lines(std::vector<Event>& events, size_t index) {
  Event& event = events[index];
  const bool is_wrapped = !event.before.text.empty();
  const bool may_continue = (names_a_cause(event) || is_survivors_report(event)) && !event.is_exception &&
                            !has_time_stamp(event.quote.text) &&
                            event.quote.text.find("NCCL WARN") == std::string::npos;
  const int64_t reach = may_continue ? (names_a_cause(event) ? 8 : 4) : (is_wrapped ? 1 : 0);
  while (index-- > 0 && event.position - events[index].position <= reach) {
    Event& opening = events[index];
    if (!opening.is_unknown_error() ||
        (event.who.rank != kNobody && opening.who.rank != kNobody && event.who.rank != opening.who.rank))
      return;
    opening.is_follow_on = true;
    if (event.who.rank == kNobody && may_continue) event.who.rank = opening.who.rank;
    if (opening.ends_traceback) {
      event.is_exception = event.ends_traceback = true;
      event.is_chained = opening.is_chained;
      // A message of several lines may have several that look like an exception.
      const bool shares_traceback =
          index > 0 && opening.frame.line > 0 && events[index - 1].frame.line == opening.frame.line;
      if (!shares_traceback) return;
    }
  }
}

// What has happened since the last step.
struct Aftermath {
  std::set<int> victims;  // ranks that lost the others
  std::map<int, Event*> last_exception;
  bool has_nameless_victim = false;
  bool is_ending = false;
  bool has_exit = false;
  bool is_cancelled = false;  // from outside, and not because a process ended

  void link_exception(Event& event) {
    Event* earlier = std::exchange(last_exception[event.who.rank], &event);
    if (earlier == nullptr) return;
    if (event.is_chained && event.is_unknown_error() && !earlier->is_unknown_error()) event.is_follow_on = true;
    // The process lived through the earlier one.
    const bool is_same_process = event.is_chained || event.who.rank != kNobody;
    if (is_same_process && earlier->is_unknown_error() && event.role <= Role::kLinkCause) earlier->is_follow_on = true;
  }

  bool explains(const Event& event) const {
    if (is_cancelled || victims.contains(event.who.rank)) return true;
    if (event.role == Role::kKilled) return has_exit && event.quote.text.find("srun:") == std::string::npos;
    // NCCL says what it lost with no label, and PyTorch then raises an error that has one.
    if (has_nameless_victim && event.role == Role::kSymptom && event.quote.text.find("CUDA") == std::string::npos)
      return true;
    // Output is buffered, so an exception may well stand after the reports of the ranks that outlived it.
    return is_ending && event.who.rank == kNobody && event.role != Role::kException && event.role != Role::kExit;
  }

  void note(const Event& event) {
    if (event.is_handled) return;
    const bool is_victim = is_survivors_report(event) || event.needs_all_alive();
    if (is_victim && event.who.rank != kNobody) victims.insert(event.who.rank);
    has_nameless_victim |= event.role == Role::kPeerLost && event.who.rank == kNobody;
    is_ending |= event.role >= Role::kExit && event.role <= Role::kTeardown;
    is_cancelled |= event.role == Role::kStopFromOutside || (event.role == Role::kCancelled && !has_exit);
    has_exit |= event.exit_code.has_value();
  }
};

}  // namespace

void mark_follow_ons(Stream& stream) {
  Aftermath aftermath;
  bool was_told_to_stop = false;  // a job may go on for some steps before it is killed for that
  for (size_t i = 0; i < stream.events.size(); ++i) {
    Event& event = stream.events[i];
    if (!is_failure(event.role)) continue;
    if (i > 0 && stream.events[i - 1].steps != event.steps) aftermath = {};
    if (!event.is_unknown_error()) join_with_opening_lines(stream.events, i);
    if (event.ends_traceback && event.role != Role::kTeardown) aftermath.link_exception(event);
    if (event.own_fix.empty() && (event.is_unknown_error() || event.is_death) && aftermath.explains(event))
      event.is_follow_on = true;
    if (event.role == Role::kKilled && was_told_to_stop) event.is_follow_on = true;
    was_told_to_stop |= event.role == Role::kStopFromOutside || event.role == Role::kCancelled;
    aftermath.note(event);
  }
}

}  // namespace trireme::diagnose
