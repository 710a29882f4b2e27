#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "device/cuda/cuda_library.h"
#include "device/device.h"

namespace trireme {

struct CudaOptions {
  int gpu = 0;  // the index of one of CudaLibrary::gpus()
  // Products take the library's first choice untimed, and attention is our own, so every run has the same bits.
  bool deterministic = false;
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
};

// Makes the GPU the calling thread's current one. Throws an InputError that says what is missing if it is not usable.
std::unique_ptr<CudaDevice> make_cuda_device(const CudaLibrary& library, const CudaOptions& options);

// For code that knows the device only by the seam.
inline void* cuda_stream_of(const Device& device) { return dynamic_cast<const CudaDevice&>(device).native_stream(); }

// DeviceInfo::workspace_bytes of a GPU of this architecture (90 is sm_90), whichever libraries it finds.
int64_t cuda_workspace_bytes(int architecture, bool deterministic);

}  // namespace trireme
