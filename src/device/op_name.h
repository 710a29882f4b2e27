#pragma once

#include <string_view>

#include "device/ops.h"

namespace trireme {

// That of its struct: "NormBackward".
std::string_view name_of(const Op& op);

}  // namespace trireme
