#include "device/op_name.h"

namespace trireme {
namespace {

// The compiler writes the type into the function's signature, so there is no list to keep up.
template <class Typed>
std::string_view type_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  const size_t start = signature.find("op::") + 4;
  return signature.substr(start, signature.find_first_of(";]", start) - start);
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([]<class Typed>(const Typed&) { return type_name<Typed>(); }, op);
}

}  // namespace trireme
