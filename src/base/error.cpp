#include "base/error.h"

#include <fmt/format.h>

#include "base/passwords.h"

namespace trireme {

Error::Error(ExitStatus status, std::string_view place, std::string_view problem, std::string_view remedy)
    : std::runtime_error(
          without_passwords(place.empty() ? std::string(problem) : fmt::format("{}: {}", place, problem))),
      status_(status),
      remedy_(without_passwords(remedy)) {}

void throw_broken_contract(const char* contract, const char* file, int line) {
  throw RunError(fmt::format("{}:{}", file, line), fmt::format("internal error: expected that {}", contract),
                 "this is a bug in Trireme; please report it with the job file");
}

}  // namespace trireme
