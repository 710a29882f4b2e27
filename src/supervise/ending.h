#pragma once

#include <exception>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"

namespace trireme {

// Trireme's own causes, as status.json names them. docs/diagnosing.md says what `trireme explain` makes of each.
namespace cause {
inline constexpr const char* kOutOfMemory = "host-oom-kill";  // or a SIGKILL where no cgroup counts OOM kills
inline constexpr const char* kKilled = "rank-killed";
inline constexpr const char* kCrashed = "rank-crashed";
inline constexpr const char* kSilent = "rank-frozen";
inline constexpr const char* kStalled = "slow-rank-timeout";
inline constexpr const char* kDeadlock = "collective-timeout";
inline constexpr const char* kMismatch = "collective-mismatch";
inline constexpr const char* kPeerLost = "peer-lost";
inline constexpr const char* kNotFinite = "non-finite-loss";
inline constexpr const char* kDiverged = "loss-diverged";
inline constexpr const char* kScorer = "scorer-failed";
inline constexpr const char* kDamage = "checkpoint-corrupt";
inline constexpr const char* kSignal = "stopped-by-signal";
inline constexpr const char* kTimeLimit = "slurm-time-limit";
}  // namespace cause

// Remedies. The second must start with the first, which the terminal rewords for a command that has --overwrite.
inline constexpr const char* kResumes = "the same command resumes";
inline constexpr const char* kResumesFromCheckpoint = "the same command resumes from the last checkpoint";

// How a run ended.
struct Ending {
  ExitStatus status = ExitStatus::kDone;
  std::string cause_id;  // may be empty, for `explain` to work out from the sentence
  std::string cause;     // empty for kDone
  std::string remedy;
  std::optional<int> rank;
  bool may_pass = false;  // whether the same command could get further

  // With status.json's keys.
  JsonValue json() const;
  static Ending from(const Json& fields);
};

// An error that all ranks throw at the same point, so that rank 0 can report it once and all can leave in order.
struct SharedError : Error {
  explicit SharedError(Ending how) : Error(how.status, "", how.cause, how.remedy), ending(std::move(how)) {}
  SharedError(const Error& error, int first_rank);

  Ending ending;
};

inline bool is_refusal(const Ending& ending) {
  return ending.status == ExitStatus::kBadInput || ending.status == ExitStatus::kDoesNotFit;
}

// Any exception as an Error.
Error as_error(const std::exception& exception);
Ending ending_of(const std::exception& exception, int rank);

}  // namespace trireme
