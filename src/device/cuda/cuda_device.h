#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "device/cuda/cuda_library.h"
#include "device/device.h"

namespace trireme {

struct CudaOptions {
  int gpu = 0;  // the index of one of CudaLibrary::gpus()
  // Matmuls take the library's first choice untimed, and attention is our own, so every run has the same bits.
  bool deterministic = false;
  // Matmuls take the kernel that otherwise stands in only where cuBLASLt declines. This is for the self-test.
  bool without_cublas = false;
};

// Who computed the attention ops so far, forward and backward alike.
struct AttentionUse {
  int64_t by_cudnn = 0;
  int64_t by_own_kernels = 0;
  std::string why_cudnn_is_off;  // for every op on this device; empty if it is on
};

class CudaDevice : public Device {
 public:
  virtual const cuda::GpuFacts& facts() const = 0;
  // The cudaStream_t of `stream()`.
  virtual void* native_stream() const = 0;
  virtual AttentionUse attention_use() const = 0;
  // cuDNN's JSON for the GPU's properties. Throws an Error without a cuDNN that has it.
  virtual std::string describe_as_cudnn() = 0;
};

// Makes the GPU the calling thread's current one. Throws an InputError that says what is missing if it is not usable.
std::unique_ptr<CudaDevice> make_cuda_device(const CudaLibrary& library, const CudaOptions& options);

// For code that knows the device only by the seam.
inline void* cuda_stream_of(const Device& device) { return dynamic_cast<const CudaDevice&>(device).native_stream(); }

// DeviceInfo::workspace_bytes of any GPU.
inline constexpr int64_t kCudaWorkspaceBytes = int64_t{32} << 20;

// DeviceInfo::attention of a GPU of this architecture (90 is sm_90) that finds all its libraries.
AttentionBackend cuda_attention_backend(int architecture);

}  // namespace trireme
