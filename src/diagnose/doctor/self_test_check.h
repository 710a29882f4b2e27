#pragma once

#include "device/device.h"
#include "diagnose/doctor/check.h"

namespace trireme {

// The full self-test. A GPU that uses cuDNN also takes it as a deterministic run would have it, on our own kernels.
Check check_by_self_test(Device& device);

}  // namespace trireme
