#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace trireme::cuda {

inline void* pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// "out of memory (cudaErrorMemoryAllocation)". It also takes the failure off the runtime's record, where the next
// launch would find it.
std::string explain(cudaError_t status);

// A MemoryError or a RunError at `place`. `activity` is what the host was doing: "waiting for a stream".
[[noreturn]] void throw_failure(cudaError_t status, std::string_view place, std::string_view activity);

// For a library, which is often just the first to meet the fault of an earlier kernel. That is then what is thrown.
[[noreturn]] void throw_library_failure(std::string_view place, std::string_view problem, bool lacked_memory);

}  // namespace trireme::cuda
