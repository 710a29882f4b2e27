#pragma once

#include <map>
#include <string>

#include "device/table/op_outcome.h"

namespace trireme {

// One case of the op table in one dtype, with what `reference` makes of it.
class OpTrial {
 public:
  OpTrial(const OpCase& op_case, DType dtype);

  std::string name() const;
  // Names the op that goes wrong and the first wrong value; empty if none does. It raises `worst_shares`, which has
  // each op's worst error as a share of its tolerance, under keys such as "Matmul in bf16".
  std::string fault_of(Device& device, std::map<std::string, double>* worst_shares = nullptr) const;

 private:
  std::string op_names() const;

  const OpCase& case_;
  DType dtype_;
  AttributedOutcome expected_;
};

}  // namespace trireme
