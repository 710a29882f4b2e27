#pragma once

#include <functional>

#include "device/device.h"

namespace trireme {

// Stands in for any device. It computes and allocates nothing, so the real code can be run
// on it to learn what that code takes. Downloads give zeros.
class TraceDevice final : public SynchronousDevice {
 public:
  DeviceInfo info() const override { return {.description = "trace"}; }
  uintptr_t allocate(int64_t bytes) override;
  void release(uintptr_t /*address*/, int64_t /*bytes*/) noexcept override {}
  void upload(const Tensor& /*to*/, const void* /*from*/) override {}
  void download(void* to, const Tensor& from) override;

  // Of matmuls. Attention's depend on sample lengths, which lie in device memory.
  double flops() const { return flops_; }
  int64_t bytes_to_and_from_host() const { return host_traffic_; }

  std::function<void(const Op&)> on_launch;  // optional

 private:
  void launch(const Op& op) override;

  double flops_ = 0;
  int64_t host_traffic_ = 0;
};

}  // namespace trireme
