#pragma once

#include <string>
#include <vector>

namespace trireme {

// One thing that `trireme doctor` looked at.
struct Check {
  // kWarning costs speed or is a risk; with kFailed, a job would not run.
  enum class State { kOk, kWarning, kFailed };

  std::string name;
  State state = State::kOk;
  std::string finding;
  std::string fix;         // empty for kOk
  std::vector<int> ranks;  // empty if it holds for all
};

}  // namespace trireme
