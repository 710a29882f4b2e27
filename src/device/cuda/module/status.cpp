#include "device/cuda/module/status.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trireme::cuda {
namespace {

constexpr const char* kMakeRoom =
    "stop the GPU's other processes, or lower train.microbatch_tokens to leave the libraries room";
constexpr const char* kTest = "run `trireme doctor --self-test`, and please report it if that passes";

}  // namespace

std::string explain(cudaError_t status) {
  cudaGetLastError();
  return fmt::format("{} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
}

void throw_failure(cudaError_t status, std::string_view place, std::string_view activity) {
  const std::string problem = fmt::format("CUDA failed while {}: {}", activity, explain(status));
  switch (status) {
    case cudaErrorMemoryAllocation: throw MemoryError(place, problem, kMakeRoom);
    case cudaErrorDevicesUnavailable:
      throw RunError(place, problem,
                     "the GPU may be in exclusive mode, with another process on it; see `nvidia-smi`, and start at "
                     "most one rank for each GPU");
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorUnknown:
      throw RunError(place, problem,
                     "the GPU or its driver has failed; look for Xid lines in `dmesg`, run `trireme doctor`, and "
                     "resume on another node");
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
      throw RunError(place, problem + "; any earlier kernel may be the cause",
                     "look for Xid lines in `dmesg` and run `trireme doctor --self-test`; if it recurs on another "
                     "GPU, run with CUDA_LAUNCH_BLOCKING=1, which names the op, and please report it");
    default: throw RunError(place, problem, kTest);
  }
}

void throw_library_failure(std::string_view place, std::string_view problem, bool lacked_memory) {
  if (lacked_memory) throw MemoryError(place, problem, kMakeRoom);
  // Such a fault sticks to the context, so that every call returns it. This one does not wait.
  const cudaError_t fault = cudaStreamQuery(nullptr);
  if (fault != cudaSuccess && fault != cudaErrorNotReady) throw_failure(fault, place, "calling a library");
  throw RunError(place, problem, kTest);
}

}  // namespace trireme::cuda
