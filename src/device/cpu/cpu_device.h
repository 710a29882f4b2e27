#pragma once

#include <memory>

#include "device/device.h"

namespace trireme {

// The tuned CPU back end, on as many threads as thread_count() gives now.
std::unique_ptr<Device> make_cpu_device();

}  // namespace trireme
