#include "diagnose/self_test/op_trial.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.h"
#include "device/op_name.h"
#include "device/reference/reference_device.h"

namespace trireme {
namespace {

// Twice what the tests allow our own kernels, since a library rounds in its own way. A real fault is far larger.
Comparison compare_in(DType dtype, const OpOutcome& actual, const OpOutcome& expected) {
  return compare(actual, expected, dtype == DType::kF32 ? 4e-5 : 6e-2, /*stretch=*/128);
}

}  // namespace

OpTrial::OpTrial(const OpCase& op_case, DType dtype) : case_(op_case), dtype_(dtype) {
  ReferenceDevice reference;
  expected_ = attributed_outcome_of(case_, reference, dtype_);
}

std::string OpTrial::op_names() const {
  std::vector<std::string> names;
  for (const Op& op : ops_of(case_, dtype_)) {
    if (std::string name(name_of(op)); std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return list_of(names, "or");
}

std::string OpTrial::name() const {
  return fmt::format("op {} in {} (case {})", op_names(), name_of(dtype_), case_.name);
}

std::string OpTrial::fault_of(Device& device, std::map<std::string, double>* worst_shares) const {
  const auto [difference, shares] = compare_in(dtype_, outcome_of(case_, device, dtype_), expected_.tensors);
  for (size_t t = 0; worst_shares != nullptr && t < shares.size(); ++t) {
    if (expected_.writers[t].empty()) continue;
    double& worst = (*worst_shares)[fmt::format("{} in {}", expected_.writers[t], name_of(dtype_))];
    worst = std::max(worst, shares[t]);
  }
  if (difference.empty()) return "";

  // The case runs again with one more op each time, until it goes wrong.
  ReferenceDevice reference;
  const std::vector<Op> ops = ops_of(case_, dtype_);
  for (size_t count = 0; count <= ops.size(); ++count) {
    const std::string first =
        compare_in(dtype_, outcome_of(case_, device, dtype_, count), outcome_of(case_, reference, dtype_, count))
            .first_difference;
    if (first.empty()) continue;
    return fmt::format("{} is wrong in {} (case {}, {})",
                       count == 0 ? "a copy to or from the device" : fmt::format("op {}", name_of(ops[count - 1])),
                       name_of(dtype_), case_.name, first);
  }
  return fmt::format("op {} was wrong once in {}, and right when tried again (case {}, {})", op_names(),
                     name_of(dtype_), case_.name, difference);
}

}  // namespace trireme
