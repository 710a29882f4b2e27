#include "device/reference/reference_device.h"

#include <cstring>

#include "device/reference/reference_ops.h"

namespace trireme {

uintptr_t ReferenceDevice::allocate(int64_t bytes) {
  const uintptr_t address = HostDevice::allocate(bytes);
  std::memset(Tensor{.address = address}.row(0), 0xff, bytes);
  return address;
}

void ReferenceDevice::launch(const Op& op) { reference::compute(op); }

}  // namespace trireme
