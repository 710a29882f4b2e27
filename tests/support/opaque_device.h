#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "comm/collectives.h"
#include "device/device.h"

namespace trireme::test {

// Holds code to what the seam promises, as a GPU would. The host faults if it touches this device's memory, which
// starts as NaN, and no work is done until someone waits for it.
class OpaqueDevice final : public SynchronousDevice {
 public:
  OpaqueDevice();

  DeviceInfo info() const override { return {.description = "opaque"}; }
  uintptr_t allocate(int64_t bytes) override;
  void release(uintptr_t address, int64_t bytes) noexcept override;
  void upload(const Tensor& to, const void* from) override;
  void download(void* to, const Tensor& from) override;
  using SynchronousDevice::synchronize;
  void synchronize() override;

  // Runs after each op, on the memory as the op left it.
  std::function<void(const Op&)> tamper = [](const Op&) {};

 private:
  void launch(const Op& op) override;
  void protect(int access) const;

  std::unique_ptr<Device> inner_;
  std::map<uintptr_t, int64_t> regions_;
  std::vector<std::function<void()>> queue_;
};

// Collectives on that device's tensors. A tensor is NaN from the start of its transfer until the wait, and after
// a reduce-scatter so are the other ranks' slices.
std::unique_ptr<Collectives> make_opaque_collectives(Collectives& inner, Device& device);

}  // namespace trireme::test
