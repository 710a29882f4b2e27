#pragma once

#include "comm/collectives.h"
#include "device/device.h"
#include "diagnose/doctor/check.h"

namespace trireme {

// Runs every collective in every dtype that it takes, small and large, and compares each element with what it must
// be. All ranks call it, and each gets its own result. The group's memory is that of `gpu`, or else the host's.
Check check_collectives(Collectives& world, Device* gpu = nullptr);

}  // namespace trireme
