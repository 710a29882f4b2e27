#pragma once

#include <memory>
#include <vector>

#include "diagnose/self_test.h"

namespace trireme {

// A device and, if it is a GPU, the same GPU opened again so that our own kernels take what cuDNN and cuBLASLt do.
struct DeviceVariants {
  explicit DeviceVariants(Device& device);

  std::unique_ptr<Device> without_libraries;
  std::vector<TestedDevice> all;
};

}  // namespace trireme
