#pragma once

#include "base/dtype.h"

namespace trireme::cpu {

// FLOPs per second that the team reaches on multiply-adds of registers alone, which no matmul can pass. It takes
// about half a second. 0 for matrix units that it has no loop for: AMX and Arm's.
double measure_arithmetic_limit(DType dtype);

}  // namespace trireme::cpu
