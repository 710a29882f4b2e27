#pragma once

// A simulated GPU: the CUDA module's own host code, over stand-ins for NVIDIA's libraries, with the kernels' source
// running behind the shim. It shows that we ask those libraries for the right things as their documents describe them.
// It cannot show that the real ones then behave so.
//
// A stream runs nothing until the host or another stream waits for it, and then no more than was waited for. So a
// missing event gives a wrong result. Host functions are the exception, since other ranks may be waiting for them.
//
// The environment is read at each call:
//   SIMULATED_GPUS          how many there are (1), of which CUDA_VISIBLE_DEVICES picks some
//   SIMULATED_ARCHITECTURE  (90)
//   SIMULATED_MEMORY_MIB    of each (8192)
//   SIMULATED_LARGEST_MIB   the largest allocation that succeeds, whatever is said to be free
//   SIMULATED_DRIVER        the CUDA that it supports (the runtime's), or 0 for no driver
//   SIMULATED_FAULT_AFTER   so many pieces of work in this process, every call fails as after an illegal address
//   SIMULATED_CUDNN         its version (91900), or 0 for none
//   SIMULATED_REFUSAL       what a library refuses: "bias", "favourite" (the first algorithm), "matmul" (all)
//                           or "backward"

#include <cstdint>
#include <functional>
#include <string_view>

namespace trireme::test::simulator {

// Work on any of the simulated GPUs runs one piece at a time. Timed events see only `milliseconds`.
void enqueue(void* stream, std::function<void()> work, float milliseconds = 0);
int64_t work_done();
inline constexpr float kKernelMilliseconds = 0x1p-7F;  // of each of our kernels

int64_t setting(const char* variable, int64_t otherwise);
bool refuses(std::string_view what);

// What would be undefined on a GPU ends the process with this message.
void require(bool holds, const char* rule);
bool is_device_memory(uintptr_t address, int64_t bytes);

// Of the stand-in cuBLASLt, whose algorithms differ in nothing but their time.
inline constexpr int kFastestAlgorithm = 2;
int last_algorithm();
int64_t plans_made();

}  // namespace trireme::test::simulator
