// Puts the shim's grids on the simulated streams.

#include <cstddef>
#include <vector>

#include "device/cuda_shim/fibres.h"
#include "device/cuda_simulator/simulator.h"

namespace trireme::test {

using simulator::kKernelMilliseconds;

void shim::submit(const Grid& grid, const void* arguments, size_t argument_bytes, void* stream) {
  const auto* bytes = static_cast<const std::byte*>(arguments);
  simulator::enqueue(
      stream, [grid, copy = std::vector(bytes, bytes + argument_bytes)] { run_grid(grid, copy.data()); },
      kKernelMilliseconds);
}

}  // namespace trireme::test
