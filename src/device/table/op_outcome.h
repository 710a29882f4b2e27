#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "device/table/op_table.h"

namespace trireme {

// Every tensor of a case, with its margins, after its forward and backward ops, or after the first `most_ops` of them.
using OpOutcome = std::vector<std::vector<double>>;
OpOutcome outcome_of(const OpCase& op_case, Device& device, DType dtype,
                     size_t most_ops = std::numeric_limits<size_t>::max());

// The same for all its ops, and for each tensor the name of the last op that changed it, if any did.
struct AttributedOutcome {
  OpOutcome tensors;
  std::vector<std::string_view> writers;
};
AttributedOutcome attributed_outcome_of(const OpCase& op_case, Device& device, DType dtype);

// The forward ops and then the backward ones, on tensors that have no memory.
std::vector<Op> ops_of(const OpCase& op_case, DType dtype);

struct Comparison {
  std::string first_difference;  // empty if there is none
  std::vector<double> shares;    // each tensor's worst error, over what is allowed there; infinite for a wrong NaN
};

// Says where they differ. Each value may be off by `tolerance` times its own size plus its
// tensor's RMS. NaN must be where it is expected.
//
// With a `stretch`, the RMS of the stretch of that many values is taken where it is larger: the first tokens of a long
// sample have far larger gradients than the rest, and so larger rounding errors.
Comparison compare(const OpOutcome& actual, const OpOutcome& expected, double tolerance, size_t stretch = 0);

inline std::string first_difference(const OpOutcome& actual, const OpOutcome& expected, double tolerance) {
  return compare(actual, expected, tolerance).first_difference;
}

}  // namespace trireme
