#pragma once

// What can be learnt about the GPUs and their libraries without putting work on any.

#include <cstdint>
#include <string>

namespace trireme::cuda {

// Each in its library's own encoding, and 0 for one that is absent.
struct Versions {
  int driver = 0;   // the newest CUDA that the driver supports: 12020 is 12.2
  int runtime = 0;  // the CUDA that the module was built with, likewise
  int cublas = 0;   // 120205 is 12.2.5
  int cudnn = 0;    // 91900 is 9.19.0
  std::string why_no_cudnn;
  std::string architectures;  // that the kernels were compiled for, rising: "80 89 90"
};

struct GpuFacts {
  int index = 0;           // among those that this process can see
  std::string name;        // "NVIDIA H100 80GB HBM3"
  std::string uuid;        // "GPU-5b3c...", as nvidia-smi and NVML spell it
  std::string pci_bus_id;  // "0000:3b:00.0", as sysfs spells it
  int architecture = 0;    // 90 is sm_90
  int64_t memory_bytes = 0;
};

// "12.2", for a driver's or a runtime's version.
inline std::string cuda_version_text(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

// "9.19.0", for cuBLASLt's or cuDNN's.
inline std::string library_version_text(int version) {
  return std::to_string(version / 10000) + '.' + std::to_string(version / 100 % 100) + '.' +
         std::to_string(version % 100);
}

// "GPU 0 (NVIDIA H100 80GB HBM3, 0000:3b:00.0)", as errors name it.
inline std::string place_of(const GpuFacts& gpu) {
  return "GPU " + std::to_string(gpu.index) + " (" + gpu.name + ", " + gpu.pci_bus_id + ')';
}

}  // namespace trireme::cuda
