#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "comm/collectives.h"
#include "diagnose/doctor/check.h"
#include "diagnose/doctor/collective_checks.h"

namespace trireme {

struct Examination {
  std::vector<std::string> hosts;  // by rank
  std::vector<Check> checks;       // one for each thing, or several where ranks fare differently
  std::vector<Link> links;

  bool has_passed() const;
};

struct Examinee {
  std::string host;
  std::string version;  // of Trireme
  fs::path folder;      // where a run would write; empty is the current one
};

// Checks every rank, and what lies between them. All ranks call it, and all get the same result.
Examination examine(Collectives& world, const Examinee& own);

// Checks this process, which could not join or start its ranks because of `refusal`.
Examination examine_unjoined(const Examinee& own, const Error& refusal);

}  // namespace trireme
