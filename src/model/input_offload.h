#pragma once

#include <array>

#include "device/device.h"

namespace trireme {

// Keeps the blocks' inputs in host memory between their two passes (Recompute::kOffload). On the device, neighbouring
// blocks take turns in two buffers, so that one's input crosses while the other computes.
class InputOffload {
 public:
  explicit InputOffload(Device& device);

  // `block` counts within its range. These two go around its forward pass, which writes its input.
  void make_room(int64_t block);
  void save(int64_t block, const Tensor& to_host, const Tensor& input);
  // Starts to bring it back, once the work given so far is done; and has later work wait for that.
  void prefetch(int64_t block, const Tensor& input, const Tensor& from_host);
  void wait_for(int64_t block);

 private:
  Device& device_;
  Event computed_;
  std::array<Event, 2> saved_;
  std::array<Event, 2> loaded_;
};

}  // namespace trireme
