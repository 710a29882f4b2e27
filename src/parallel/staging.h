#pragma once

#include <array>
#include <optional>

#include "parallel/memory.h"

namespace trireme {

// Two buffers through which offloaded values cross in chunks, so that one can be filled while the other is emptied.
class Staging {
 public:
  struct Buffer {
    Tensor values;
    Event filled;
    Event emptied;
  };

  // The events are those of `device`, whichever side the arena is on.
  Staging(Arena& arena, Device& device, DType dtype, int64_t size) {
    for (Buffer& buffer : buffers_)
      buffer = {arena.take(Use::kCommunication, dtype, 1, size), device.make_event(), device.make_event()};
  }

  int64_t size() const { return buffers_[0].values.cols; }

  int64_t size_in(DType dtype) const { return buffers_[0].values.bytes() / size_of(dtype); }

  // The first `count` elements of the buffer whose turn it is, in its own dtype or another.
  Buffer next(int64_t count, std::optional<DType> dtype = {}) {
    turn_ = 1 - turn_;
    const Buffer& buffer = buffers_[turn_];
    return {flat_as(buffer.values, dtype.value_or(buffer.values.dtype), count), buffer.filled, buffer.emptied};
  }

 private:
  std::array<Buffer, 2> buffers_{};
  int turn_ = 0;
};

}  // namespace trireme
