#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/cuda/gpu.h"
#include "device/device.h"

namespace trireme::cuda {

// Pinned memory through which uploads pass. A copy from ordinary memory may wait for the stream's earlier work; with
// this, the host waits only when it is a whole ring ahead of the GPU.
class UploadRing {
 public:
  static constexpr int kSegments = 16;
  static constexpr int64_t kSegmentBytes = int64_t{1} << 20;

  explicit UploadRing(Gpu& gpu);

  // `native` is the GPU's handle for `stream`.
  void send(uintptr_t to, const std::byte* from, int64_t bytes, Stream stream, Gpu::Stream native);

 private:
  void enter_next_segment();

  Gpu& gpu_;
  uintptr_t memory_;
  std::array<std::array<Gpu::Event, kStreams>, kSegments> last_read_{};
  int segment_ = 0;
  int64_t filled_ = 0;  // of that segment
};

}  // namespace trireme::cuda
