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

}  // namespace trireme
