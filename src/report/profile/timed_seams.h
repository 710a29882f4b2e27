#pragma once

#include <memory>

#include "comm/collectives.h"
#include "device/device.h"
#include "report/profile/timeline.h"

namespace trireme::report {

std::unique_ptr<Device> make_timed_device(Device& device, Timeline& timeline);
// Also times the groups that are split from it. `device` is the one that `world` works on, and `timed` stands for it.
std::unique_ptr<Collectives> make_timed_collectives(Collectives& world, Device& device, const Device& timed,
                                                    Timeline& timeline);

}  // namespace trireme::report
