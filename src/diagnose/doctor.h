#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "comm/collectives.h"
#include "diagnose/doctor/check.h"
#include "diagnose/doctor/links.h"

namespace trireme {

struct Examination {
  std::vector<std::string> hosts;  // by rank
  std::vector<Check> checks;       // one for each thing, or several where ranks fare differently
  std::vector<Link> links;
  std::vector<Link> gpu_links;
  int gpus = 0;  // that rank 0 sees

  bool has_passed() const;
};

struct Examinee {
  std::string host;
  std::string version;  // of Trireme
  fs::path folder;      // where a run would write; empty is the current one
};

// Checks every rank, and what lies between them. All ranks call it, and all get the same result.
Examination examine(Collectives& world, const Examinee& own);

// What `train` would compute on.
struct OpenDevice {
  Device& device;
  Collectives& world;  // for tensors in its memory
};

// Goes on to check the collectives between GPUs and, if asked, to run the self-test. All ranks call it.
void examine_device(Collectives& world, const OpenDevice& open, bool self_test, Examination& result);

// Checks this process, which could not join or start its ranks because of `refusal`.
Examination examine_unjoined(const Examinee& own, const Error& refusal);

}  // namespace trireme
