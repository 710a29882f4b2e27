#pragma once

#include <string>

#include "device/table/op_outcome.h"

namespace trireme {

// One case of the op table in one dtype, with what `reference` makes of it.
class OpTrial {
 public:
  OpTrial(const OpCase& op_case, DType dtype);

  std::string name() const;
  // Names the op that goes wrong and the first wrong value; empty if none does.
  std::string fault_of(Device& device) const;

 private:
  std::string op_names() const;

  const OpCase& case_;
  DType dtype_;
  OpOutcome expected_;
};

}  // namespace trireme
