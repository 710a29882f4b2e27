#include "diagnose/self_test/op_trial.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <typeinfo>

#include "base/wording.h"
#include "device/reference/reference_device.h"

namespace trireme {
namespace {

// "Matmul", as the struct is called.
std::string name_of_op(const Op& op) {
  const char* mangled = std::visit([](const auto& typed) { return typeid(typed).name(); }, op);
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                     std::free);
  const std::string name = plain ? plain.get() : mangled;
  return name.substr(name.rfind(':') + 1);
}

// Twice what the tests allow our own kernels, since a library rounds in its own way. A real fault is far larger.
std::string difference_of(const OpOutcome& actual, const OpOutcome& expected, DType dtype) {
  return first_difference(actual, expected, dtype == DType::kF32 ? 4e-5 : 6e-2, /*stretch=*/128);
}

}  // namespace

OpTrial::OpTrial(const OpCase& op_case, DType dtype) : case_(op_case), dtype_(dtype) {
  ReferenceDevice reference;
  expected_ = outcome_of(case_, reference, dtype_);
}

std::string OpTrial::op_names() const {
  std::vector<std::string> names;
  for (const Op& op : ops_of(case_, dtype_)) {
    if (std::string name = name_of_op(op); std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return list_of(names, "or");
}

std::string OpTrial::name() const {
  return fmt::format("op {} in {} (case {})", op_names(), name_of(dtype_), case_.name);
}

std::string OpTrial::fault_of(Device& device) const {
  const std::string difference = difference_of(outcome_of(case_, device, dtype_), expected_, dtype_);
  if (difference.empty()) return "";

  // The case runs again with one more op each time, until it goes wrong.
  ReferenceDevice reference;
  const std::vector<Op> ops = ops_of(case_, dtype_);
  for (size_t count = 0; count <= ops.size(); ++count) {
    const std::string first =
        difference_of(outcome_of(case_, device, dtype_, count), outcome_of(case_, reference, dtype_, count), dtype_);
    if (first.empty()) continue;
    return fmt::format("{} is wrong in {} (case {}, {})",
                       count == 0 ? "a copy to or from the device" : "op " + name_of_op(ops[count - 1]),
                       name_of(dtype_), case_.name, first);
  }
  return fmt::format("op {} was wrong once in {}, and right when tried again (case {}, {})", op_names(),
                     name_of(dtype_), case_.name, difference);
}

}  // namespace trireme
