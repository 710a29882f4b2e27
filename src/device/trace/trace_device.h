#pragma once

#include <utility>

#include "device/device.h"

namespace trireme {

// Stands in for the device that `info` describes. It computes and allocates nothing, so the real code can be run
// on it to learn how much memory that code takes. Downloads give zeros.
class TraceDevice final : public Device {
 public:
  explicit TraceDevice(DeviceInfo info) : info_(std::move(info)) {}

  DeviceInfo info() const override { return info_; }
  uintptr_t allocate(int64_t bytes) override;
  void release(uintptr_t /*address*/, int64_t /*bytes*/) noexcept override {}
  void upload(const Tensor& /*to*/, const void* /*from*/) override {}
  void download(void* to, const Tensor& from) override;

 private:
  void launch(const Op& /*op*/) override {}

  DeviceInfo info_;
};

}  // namespace trireme
