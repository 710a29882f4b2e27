#pragma once

#include "device/arena.h"
#include "device/reference/reference_device.h"

namespace trireme {

// Room for tensors that a group of ranks can send: on its GPU, or with none in the host's memory.
class GroupMemory {
 public:
  GroupMemory(Device* gpu, int64_t bytes)
      : arena_(gpu != nullptr ? *gpu : host_, bytes, gpu != nullptr ? Place::kDevice : Place::kHost) {}

  Arena& arena() { return arena_; }
  Device& device() const { return arena_.device(); }

 private:
  ReferenceDevice host_;
  Arena arena_;
};

}  // namespace trireme
