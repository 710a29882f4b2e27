#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace trireme {

enum class ExitStatus { kDone = 0, kBadInput = 2, kDoesNotFit = 3, kFault = 4, kStopped = 75 };

// A failure that the user can act on. Libraries throw it, and `cli` prints it.
class Error : public std::runtime_error {
 public:
  // `place` is where to look ("job.yaml:12", "config.json: rope_theta") and may be empty; `problem` names the
  // value; `remedy` says what to do. All are lower-case clauses with no full stop. what() is "place: problem".
  Error(ExitStatus status, std::string_view place, std::string_view problem, std::string_view remedy);

  ExitStatus status() const { return status_; }
  const std::string& remedy() const { return remedy_; }

 private:
  ExitStatus status_;
  std::string remedy_;
};

template <ExitStatus kStatus>
struct ErrorWithStatus : Error {
  ErrorWithStatus(std::string_view place, std::string_view problem, std::string_view remedy)
      : Error(kStatus, place, problem, remedy) {}
};

using InputError = ErrorWithStatus<ExitStatus::kBadInput>;     // the job or a file that it names is wrong
using MemoryError = ErrorWithStatus<ExitStatus::kDoesNotFit>;  // the job is valid but too large
using RunError = ErrorWithStatus<ExitStatus::kFault>;          // the disk, the network or the numbers failed

// A checkpoint is not what was written. Any other InputError about one means that it is of no use to this job.
struct Damage : InputError {
  Damage(std::string_view place, std::string_view problem) : InputError(place, problem, "use an earlier checkpoint") {}
};

[[noreturn]] void throw_broken_contract(const char* contract, const char* file, int line);

// Checks a contract between two parts of Trireme, in every build. Never for users' input.
inline void expect(bool holds, const char* contract, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (!holds) throw_broken_contract(contract, file, line);
}

}  // namespace trireme
