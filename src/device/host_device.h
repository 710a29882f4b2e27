#pragma once

#include "device/device.h"

namespace trireme {

// The memory half of a device that computes on this process's own cores.
class HostDevice : public SynchronousDevice {
 public:
  uintptr_t allocate(int64_t bytes) override;
  void release(uintptr_t address, int64_t bytes) noexcept override;
  void upload(const Tensor& to, const void* from) override;
  void download(void* to, const Tensor& from) override;
};

}  // namespace trireme
