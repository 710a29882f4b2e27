#include "supervise/ending.h"

namespace trireme {

JsonValue Ending::json() const {
  return {{"exit_status", static_cast<int>(status)},
          {"cause", null_if_empty(cause)},
          {"cause_id", null_if_empty(cause_id)},
          {"fix", null_if_empty(remedy)},
          {"rank", or_null(rank)},
          {"may_pass", may_pass}};
}

Ending Ending::from(const Json& fields) {
  return {.status = static_cast<ExitStatus>(fields["exit_status"].integer()),
          .cause_id = fields["cause_id"].string_or(""),
          .cause = fields["cause"].string_or(""),
          .remedy = fields["fix"].string_or(""),
          .rank = fields["rank"] ? std::optional(static_cast<int>(fields["rank"].integer())) : std::nullopt,
          .may_pass = fields["may_pass"].boolean_or(false)};
}

SharedError::SharedError(const Error& error, int first_rank) : SharedError(ending_of(error, first_rank)) {}

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    return MemoryError("", "the host ran out of memory", "raise its limit, or use less data");
  }
  if (dynamic_cast<const fs::filesystem_error*>(&exception) != nullptr) {
    return RunError("", exception.what(), "check the path, its permissions and the disk's free space");
  }
  return RunError("", std::string("internal error: ") + exception.what(), "please report it with the job file");
}

Ending ending_of(const std::exception& exception, int rank) {
  if (const auto* shared = dynamic_cast<const SharedError*>(&exception)) return shared->ending;
  const Error error = as_error(exception);
  const std::string text = error.what();
  const bool is_of_the_network = text.starts_with("MPI: ") || text.starts_with("TCP: ") || text.starts_with("NCCL: ");
  return {.status = error.status(),
          .cause_id = is_of_the_network ? cause::kPeerLost
                                        : (dynamic_cast<const Damage*>(&exception) != nullptr ? cause::kDamage : ""),
          .cause = text,
          .remedy = error.remedy(),
          .rank = rank,
          .may_pass = error.status() == ExitStatus::kFault && !text.starts_with("internal error")};
}

}  // namespace trireme
