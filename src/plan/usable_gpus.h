#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device/cuda/cuda_library.h"
#include "job/job.h"

namespace trireme {

// The GPUs that a job may use in this process, as train.device has it.
struct UsableGpus {
  std::optional<CudaLibrary> library;
  std::vector<cuda::GpuFacts> gpus;  // none if the job is to run on the CPU
  std::string why_none;              // under `auto`
};

// For `cuda` with no usable GPU, it throws an InputError at train.device that says what is missing.
UsableGpus find_usable_gpus(const Job& job);

// Whether the job is likely to run on GPUs, judged without starting their driver, so that this process may still fork.
bool is_meant_for_gpus(const Job& job);

}  // namespace trireme
