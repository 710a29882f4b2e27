#pragma once

// What programs print, and what each message says about a run.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace trireme::diagnose {

enum class Role : uint8_t {
  // Failures. Of several in one line, the first in this order counts.
  kCause,
  kCauseEvenAsWarning,
  kStopFromOutside,  // a cause, unless the job already hung
  kStartUpCause,     // a cause before the first step, if no rank has died
  kLinkCause,        // a cause if no rank has died
  kSign,             // makes the cause likely
  kSignIfTensorParallel,
  kExit,    // a launcher's report of how a process ended
  kKilled,  // a death by a signal, which may be the launcher's own doing
  kTimeout,
  kCancelled,  // the job was told to stop, with no reason
  kPeerLost,
  kSignalled,  // the launcher is stopping the process that the line names
  kTeardown,
  kSymptom,  // a real error, which many causes lead to
  kCrash,
  kException,
  kLoggedError,  // only says that it is an error

  // A cause if they keep coming: with every loss that is reported, or with nearly every one.
  kEveryStep,
  kMostSteps,

  // What a run was doing when it fell silent.
  kSoloWork,
  kJoining,
  kFirstCollective,

  // How to read the line.
  kWarning,
  kNoWarning,
  kHandled,
  kIgnored,
  kHedge,
  kHarmless,
  kTracker,       // an experiment tracker speaks, and not the training loop
  kPythonSocket,  // a lost connection that no collective uses
  kTraceback,
  kFrame,
  kChained,
  kRemedy,   // of the error before it
  kSection,  // what follows is the output of the rank that the line names
  kSectionEnd,
  kEntry,  // the same, in a launcher's summary

  // The run's progress.
  kStep,
  kEpoch,
  kLoss,
  kBar,
  kJoined,
  kFinished,
  kSaysDone,  // which a job script may print after a failure too
  kRestarted,

  // The run's shape.
  kWorldSize,
  kCommunicator,
  kNodeCount,
  kSeveralHosts,
  kNodeLauncher,
  kPeerToPeer,
  kTensorParallel,
};

constexpr bool is_failure(Role role) { return role <= Role::kLoggedError; }

// In a pattern, case counts and spaces do not. " ... " stands for anything, within a line or over one line break.
// "^" and "$" tie a short pattern to the ends of the line, less the launcher's prefix or a progress bar. A single
// short word must start a word in the log, and a number must end there.
struct Signature {
  Role role;
  std::string_view cause;  // an id of causes.h; empty unless the role needs one
  std::vector<std::string_view> patterns;
  std::string_view note;  // added to the cause's summary
};

std::span<const Signature> cause_signatures();      // the messages that name a cause
std::span<const Signature> aftermath_signatures();  // those of launchers and survivors, and errors of no known kind
std::span<const Signature> own_signatures();        // Trireme's
std::span<const Signature> context_signatures();    // all that is no failure

}  // namespace trireme::diagnose
