#pragma once

#include <vector>

#include "device/cuda/facts.h"

namespace trireme {
namespace cuda {
class Module;
}

// The CUDA module: $TRIREME_CUDA_MODULE, or lib/trireme-cuda.so beside the program's bin/. It is never unloaded.
// Nothing here creates a context on a GPU.
class CudaLibrary {
 public:
  // Throws an InputError if there is no usable module. It needs no driver.
  CudaLibrary();

  // It needs no driver either, and loads cuBLASLt and cuDNN if they are there.
  cuda::Versions versions() const;

  // The GPUs that this process can see: at least one. Otherwise it throws an InputError that says what is missing.
  // It starts the driver, after which a forked child cannot use CUDA until it calls exec.
  std::vector<cuda::GpuFacts> gpus() const;
  // Throws an InputError if Trireme cannot train on it, for its architecture or for lack of cuBLASLt.
  void require_usable(const cuda::GpuFacts& gpu) const;
  bool can_access_peer(int from, int to) const;

  // Another entry point of the module, or null.
  void* symbol(const char* name) const;
  const cuda::Module& module() const { return *module_; }

 private:
  void* handle_ = nullptr;
  const cuda::Module* module_ = nullptr;
};

}  // namespace trireme
