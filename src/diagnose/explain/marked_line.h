#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "diagnose/explain/line_shape.h"
#include "diagnose/explain/signature_matcher.h"

namespace trireme::diagnose {

class RoleSet {
 public:
  void add(Role role) { bits_ |= uint64_t{1} << static_cast<int>(role); }
  bool has(Role role) const { return (bits_ >> static_cast<int>(role) & 1) != 0; }

 private:
  uint64_t bits_ = 0;
};

// A line of a log, with the signatures that were found in it.
struct MarkedLine {
  std::string_view text;
  int64_t number = 0;
  Prefix prefix;
  std::string_view body;  // after the prefix; the matches' offsets refer to it
  std::span<const Match> matches;
  RoleSet roles;

  // Whether a match with this role begins before `at`.
  bool has_before(Role role, int at) const {
    if (!roles.has(role)) return false;
    for (const Match& match : matches) {
      if (match.role == role) return match.begin < at;
    }
    return false;
  }
};

}  // namespace trireme::diagnose
