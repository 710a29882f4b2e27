#pragma once

#include "device/host_device.h"

namespace trireme {

// The oracle for the other back ends: each op as plain loops in double precision, on one thread.
class ReferenceDevice final : public HostDevice {
 public:
  DeviceInfo info() const override { return {.description = "reference"}; }

  // Fresh memory is NaN in every float dtype, so that reading what was never written shows.
  uintptr_t allocate(int64_t bytes) override;

 private:
  void launch(const Op& op) override;
};

}  // namespace trireme
