#pragma once

#include "device/ops.h"

namespace trireme::reference {

// Runs the op on memory that the host can reach.
void compute(const Op& op);

}  // namespace trireme::reference
