#pragma once

#include <cstdint>
#include <string>

#include "base/pulse.h"
#include "base/tensor.h"
#include "device/ops.h"

namespace trireme {

struct DeviceInfo {
  std::string description;      // for people: "cpu (2 threads, AVX-512, bf16 matrix units)"
  int threads = 1;              // of the host
  bool fast_bf16 = false;       // bf16 works everywhere, but is faster than fp32 only here
  int64_t workspace_bytes = 0;  // what the back end holds for itself, fixed when it is made
};

// The seam between the model and the hardware. Work runs in the order given, but possibly after the call has
// returned, and device memory is reached from the host only through `upload` and `download`.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual DeviceInfo info() const = 0;

  // For Arena, once per run. The memory's contents are unspecified. Throws MemoryError.
  virtual uintptr_t allocate(int64_t bytes) = 0;
  virtual void release(uintptr_t address, int64_t bytes) noexcept = 0;

  void run(const Op& op) {
    check_contract(op);
    launch(op);
    pulse::beat();
  }

  // Fills a dense tensor, in order with the ops. `from` may be reused as soon as the call returns.
  virtual void upload(const Tensor& to, const void* from) = 0;
  // Waits for all earlier work, then reads a dense tensor.
  virtual void download(void* to, const Tensor& from) = 0;
  // Waits for all earlier work. The host needs this before it touches host memory that a Copy uses.
  virtual void synchronize() = 0;

 private:
  virtual void launch(const Op& op) = 0;
};

}  // namespace trireme
