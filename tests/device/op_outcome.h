#pragma once

#include <string>
#include <vector>

#include "device/op_table.h"

namespace trireme::test {

// Every tensor of a case, with its margins, after the forward and backward ops.
using OpOutcome = std::vector<std::vector<double>>;
OpOutcome outcome_of(const OpCase& op_case, Device& device, DType dtype);

// Says where they first differ, or is empty. Each value may be off by `tolerance` times its own size plus its
// tensor's RMS. NaN must be where it is expected.
std::string first_difference(const OpOutcome& actual, const OpOutcome& expected, double tolerance);

}  // namespace trireme::test
