#pragma once

#include "device/arena.h"
#include "parallel/layout.h"

namespace trireme {

// A rank's two arenas. The host's is empty unless the layout offloads.
struct RankMemory {
  Arena& device;
  Arena& host;

  // Where gradients are summed up and the optimizer runs.
  Arena& home(const Layout& layout) const { return layout.offload == Offload::kNone ? device : host; }
};

// The dtypes of what is kept per parameter. bf16 for the last three means stochastic rounding.
struct StateDTypes {
  DType compute = DType::kF32;
  DType master = DType::kF32;
  DType gradient = DType::kF32;
  DType optimizer = DType::kF32;
};

// The start of a flat buffer, as `count` elements of a dtype that need not be its own.
inline Tensor flat_as(const Tensor& buffer, DType dtype, int64_t count) {
  expect(count * size_of(dtype) <= buffer.bytes(), "a buffer has room for what it is to hold");
  return {buffer.address, dtype, buffer.place, 1, count, count};
}

}  // namespace trireme
