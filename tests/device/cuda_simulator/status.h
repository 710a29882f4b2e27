#pragma once

// What the two files of the stand-in runtime share.

#include <cuda_runtime_api.h>

namespace trireme::test::simulator {

// cudaSuccess, until the simulated fault.
cudaError_t fault();
// Keeps a failure for cudaGetLastError.
cudaError_t noted(cudaError_t status);

}  // namespace trireme::test::simulator
