#pragma once

#include <span>
#include <string_view>

namespace trireme::diagnose {

inline constexpr std::string_view kNoFailure = "none";
inline constexpr std::string_view kUnknown = "unknown-or-new";

// A kind of failure. The texts are lower-case clauses with no full stop.
struct Cause {
  enum Scope : bool { kWholeJob, kMayBeOneRank };

  std::string_view id;
  Scope scope;
  std::string_view summary;
  std::string_view fix;
};

std::span<const Cause> all_causes();

// An id that this version does not know gives the cause kUnknown.
const Cause& cause_named(std::string_view id);

}  // namespace trireme::diagnose
